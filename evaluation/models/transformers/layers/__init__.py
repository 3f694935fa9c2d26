"""Reading the hidden states of audio language models and of bare encoders, for probes."""
