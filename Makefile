PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

SPEECH ?= ../shared/audio/speech

# The tests that load no model and start no other process.
QUICK_TESTS := tests/metrics --ignore tests/metrics/test_evaluate_module.py \
	tests/loaders/test_audio.py tests/loaders/test_selection.py tests/loaders/test_tables.py \
	tests/evaluation/core tests/evaluation/tasks/test_choice_task.py \
	tests/evaluation/test_api.py tests/evaluation/test_conformance.py \
	tests/package/test_stored_formats.py

# The tests that lean most on other libraries, and need nothing that only the newest have.
OLDEST := .venv/oldest
OLDEST_TESTS := tests/package/test_other_versions.py tests/evaluation/test_api.py \
	tests/evaluation/models/test_hosted.py tests/evaluation/tasks/test_given_rows.py \
	tests/metrics/test_evaluate_module.py tests/metrics/test_flat.py tests/metrics/test_label_ids.py \
	tests/loaders/test_audio.py tests/loaders/test_damaged_audio.py tests/loaders/test_hub.py \
	tests/loaders/test_datasets_habits.py tests/loaders/test_packed_tables.py \
	tests/dataset_scripts/test_training_data.py::test_workers_and_ranks_divide_it \
	tests/evaluation/experiments/test_probe.py::test_training_data_is_what_is_learnt \
	tests/evaluation/experiments/test_threshold.py::test_python_results \
	tests/evaluation/report/test_paper.py::test_figures_of_a_probe_and_of_thresholds

# pip compiles nothing, so Python must be free to keep the bytecode of what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs quick quick-tests test test-oldest warm bench gpu-check lint format

demo: $(READY)
	$(BIN)/vocaleval demo --out demo

test: $(READY)
	$(BIN)/python -m pytest -q -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# Any warning, such as a broken link, is an error. A page that was not read again would give none.
docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site

# The oldest huggingface_hub lacks the pytest plug-in that the newest registers.
test-oldest: $(OLDEST)/.installed
	PYTHONPATH=$(CURDIR)/$(OLDEST) $(BIN)/python -m pytest -q -p no:huggingface_hub \
		$(OLDEST_TESTS) $(ARGS)

# Python's bytecode and librosa's Numba kernels are compiled on first import. This does that once,
# where each test process would otherwise do it at the same time.
WARM := import librosa.effects, librosa.feature, sklearn.linear_model, transformers.trainer
warm: $(OLDEST)/.installed
	$(BIN)/python -c "$(WARM), gradio, peft"
	PYTHONPATH=$(CURDIR)/$(OLDEST) $(BIN)/python -c "$(WARM)"

quick: $(READY)
	$(MAKE) --no-print-directory -j 2 lint quick-tests

quick-tests: $(READY)
	$(BIN)/python -m pytest -q $(QUICK_TESTS) $(ARGS)

bench: $(READY)
	$(BIN)/python perf/speed.py --speech "$(SPEECH)" $(ARGS)

gpu-check: $(READY)
	HF_HUB_OFFLINE=1 $(BIN)/python perf/gpu_check.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt torch==2.13.0 -e ".[dev]"
	touch $@

# These go in front of the newest versions on the path, so that torch is installed only once.
$(OLDEST)/.installed: constraints-oldest.txt | $(READY)
	rm -rf $(OLDEST)
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --target $(OLDEST) -r $<
	touch $@
