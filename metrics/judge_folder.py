"""The names and format version of a judge's files, which a published metric must know too."""

JUDGES, JUDGE_RECORD, VERDICTS = "judges", "judge.json", "verdicts.jsonl"
FORMAT_VERSION = 2
