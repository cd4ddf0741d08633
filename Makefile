PYTHON ?= python3
VENV ?= .venv
RUN = PATH="$(abspath $(VENV))/bin:$$PATH"

.PHONY: setup demo test test-quick lint test-configs test-zoo test-gpu test-classic

setup:
	@$(PYTHON) tools/setup_env.py --venv $(VENV)

demo: setup
	@$(RUN) python tools/demo.py

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check -q .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache

test: lint
	@echo 'Running the tests (about 4 minutes on 2 cores) ...'
	$(RUN) pytest -q -n 2

test-quick: setup
	$(RUN) pytest -q -n 2 -m 'not slow'

test-configs: setup
	@echo 'Running every benchmark config for a few steps (about 6 minutes on 2 cores) ...'
	$(RUN) pytest -q -n 2 -m configs tests/configs

# With WRITE=1 it writes the table in docs/models.md, rather than checking it.
test-zoo: setup
	@echo 'Running a config of every family in both model zoos (about 15 minutes on 2 cores) ...'
	$(RUN) MMDA_WRITE_TABLE=$(WRITE) pytest -q $(if $(WRITE),,-n 2) -m '' tests/adapt/test_zoo.py

test-gpu: setup
	@$(RUN) python -c "import sys, torch; torch.cuda.is_available() or sys.exit('make test-gpu needs a GPU, and torch sees none.')"
	MMDA_TEST_DEVICE=cuda $(RUN) pytest -q tests/devices
	$(RUN) python tools/benchmark_step.py --device cuda --repeats 3 --cases mean_teacher umt transda
	$(RUN) python tools/benchmark_step.py --device cuda --repeats 3 --amp

# Python 3.10, torch 2.1 and conda-forge's mmcv. Needs micromamba.
test-classic: .venv-classic/.ready
	PATH="$(abspath .venv-classic)/bin:$$PATH" pytest -q -n 2

.venv-classic/.ready: requirements/classic.txt setup.py
	@echo 'Building the classic stack (about 2 minutes) ...'
	test -x .venv-classic/bin/python || micromamba create -y -q -p ./.venv-classic -c conda-forge \
		python=3.10 'pytorch=2.1.2=cpu*' torchvision 'mmcv=2.1.0=cpu*' 'numpy<2' pip
	.venv-classic/bin/python -m pip install -q -r requirements/classic.txt -e '.[det,seg]'
	touch $@
