# Needs Python 3.11 or newer, git and make. Choose an interpreter with `make PYTHON=...`.
NEW_ENOUGH = import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$name && break; done)
PYTEST_ARGS ?=

.PHONY: help demo test test-quick lint docs lock benchmark soak local-model

help:
	@echo "make demo         take a made-up fleet through the real pipeline"
	@echo "make test-quick   run the quick tests, which need no service"
	@echo "make test         run all the tests; those whose service is absent are skipped"
	@echo "make lint         check style, types and imports"
	@echo "make docs         build the manual as a site, in site/"
	@echo "make lock         lock the requirements again; LOCK_ARGS=--upgrade moves them forward"
	@echo "make benchmark    time whole commands; PEER=path compares them with touchstone-agent"
	@echo "make soak         take 50 members through a simulated month; needs Docker and Gitea"
	@echo "make local-model  run one audit with a very small real model; needs llama.cpp"

demo: .venv-demo/installed
	@.venv-demo/bin/touchstone demo

test: .venv/installed
	.venv/bin/pytest --numprocesses 3 --dist loadgroup $(PYTEST_ARGS)

test-quick: .venv/installed
	.venv/bin/pytest --numprocesses 2 --dist worksteal -m quick $(PYTEST_ARGS)

docs: .venv-docs/installed
	NO_MKDOCS_2_WARNING=1 .venv-docs/bin/mkdocs build --strict

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmark: .venv/installed
	@.venv/bin/python -m benchmarks $(if $(PEER),--peer "$(PEER)") $(BENCHMARK_ARGS)

soak: .venv/installed
	@.venv/bin/python -m tests.soak $(SOAK_ARGS)

LLAMA_SERVER ?= llama-server

local-model: .venv/installed .cache/SmolLM2-135M-Instruct.gguf
	@.venv/bin/python -m benchmarks.local_model $(lastword $^) --server "$(LLAMA_SERVER)" $(LOCAL_MODEL_ARGS)

.cache/SmolLM2-135M-Instruct.gguf:
	"$(PYTHON)" -m venv .cache/converter
	.cache/converter/bin/pip install --quiet --disable-pip-version-check gguf==0.19.0 huggingface_hub==2.8.0
	.cache/converter/bin/python benchmarks/local_model/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct $@

COMPILE = .venv-lock/bin/uv pip compile --quiet --universal --python-version 3.11 \
	--generate-hashes --no-header --no-annotate
AS_TESTED = --constraints requirements/dev.txt --upgrade

# The image needs only the program inside each agent's wheel, and none of the wheel's dependencies.
lock: .venv-lock/installed
	$(COMPILE) $(LOCK_ARGS) --group lock -o requirements/lock.txt
	$(COMPILE) $(LOCK_ARGS) --group docs -o requirements/docs.txt
	$(COMPILE) $(LOCK_ARGS) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(COMPILE) $(AS_TESTED) pyproject.toml --group build -o requirements/demo.txt
	$(COMPILE) $(AS_TESTED) pyproject.toml -o images/requirements/runtime.txt
	echo claude-agent-sdk | $(COMPILE) $(AS_TESTED) --no-deps - -o images/requirements/claude.txt
	echo openai-codex-cli-bin | $(COMPILE) $(AS_TESTED) --no-deps - -o images/requirements/codex.txt
	echo nostr-sdk | $(COMPILE) $(AS_TESTED) --no-deps - -o images/requirements/nostr.txt

define install_requirements
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed; name it with PYTHON=..." >&2; exit 1; }
	@echo "Installing $< into $(@D)"
	@test -x $(@D)/bin/pip || "$(PYTHON)" -m venv $(@D)
	@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --require-hashes -r $<
endef

define install_touchstone
	@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
endef

.venv/installed: requirements/dev.txt pyproject.toml
	$(install_requirements)
	$(install_touchstone)
	@touch $@

.venv-demo/installed: requirements/demo.txt pyproject.toml
	$(install_requirements)
	$(install_touchstone)
	@touch $@

.venv-lock/installed: requirements/lock.txt
	$(install_requirements)
	@touch $@

.venv-docs/installed: requirements/docs.txt
	$(install_requirements)
	@touch $@
