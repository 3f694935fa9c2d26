"""The names and format version of a judge's files.

Storage writes these files and the claims metric reads them, so the names lie below both.
"""

JUDGES, JUDGE_RECORD, VERDICTS = "judges", "judge.json", "verdicts.jsonl"
FORMAT_VERSION = 2
