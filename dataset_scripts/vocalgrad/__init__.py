"""The VocalGrad generator: any speech in, a set in the release's layout out."""
