// Vitest. A reporter on its command line would replace those of its settings, so this wraps two methods of its main
// class, and reads the results from its state.
'use strict';

const Module = require('module');
const { pathToFileURL } = require('url');
const { describeFailure } = require('./failure.cjs');
const { guarded, hideFromChildren, namer, openReport } = require('./report.cjs');
const selection = require('./selection.cjs');

function install() {
  require('./typescript.cjs').followSpawns();
  let hooks;
  process.once('touchstone:vitest', guarded((Vitest) => {
    hooks?.deregister();
    wrap(Vitest.prototype);
  }));
  const { expose } = require('./vitest-loader.cjs');
  // `register` needs a thread, and later versions of Node warn about it.
  if (Module.registerHooks) hooks = Module.registerHooks({ load: (url, context, next) => expose(url, next(url, context)) });
  else Module.register(pathToFileURL(require.resolve('./vitest-loader.cjs')));
}

function wrap(prototype) {
  const { start, runFiles } = prototype;
  prototype.start = function (...values) {
    guarded(configure)(this);
    return start.apply(this, values);
  };
  prototype.runFiles = async function (all, ...rest) {
    const plan = guarded(select)(this, all);
    const report = plan && guarded(openReport)('vitest');
    if (!report) return runFiles.call(this, all, ...rest);
    const { reporters } = this;
    let result = { testModules: [], unhandledErrors: [] };
    for (let left = plan.times; left > 0; left--) {
      // Reporters expect one run.
      this.reporters = left > 1 ? [] : reporters;
      result = await runFiles.call(this, plan.specs, ...rest);
      guarded(record)(this, plan.specs, report);
    }
    if (!report.hasGaps) guarded(report.complete)();
    return result;
  };
}

const configsOf = (vitest) => [...new Set([vitest, ...vitest.projects].map((each) => each.config))];
const fileOf = (spec) => spec.moduleId ?? spec[1];

function configure(vitest) {
  hideFromChildren();
  vitest.snapshot.options.updateSnapshot = 'none';
  for (const config of configsOf(vitest)) {
    config.bail = 0;
    config.snapshotOptions.updateSnapshot = 'none';
    if (selection.isPartial) config.coverage.enabled = false;
  }
  if (selection.isPartial) vitest.config.passWithNoTests = true;
}

function select(vitest, all) {
  if (!selection.isPartial) return { specs: all, times: 1 };
  const selected = all.filter((spec) => selection.hasFile(fileOf(spec)));
  // A file of type tests alone has no other way to run.
  const running = new Set(selected.filter((spec) => spec.pool !== 'typescript').map(fileOf));
  const specs = selected.filter((spec) => spec.pool !== 'typescript' || !running.has(fileOf(spec)));
  const configs = configsOf(vitest);
  const overridden = vitest.configOverride.testNamePattern;
  for (const config of [...configs, ...(overridden ? [vitest.configOverride] : [])]) {
    const usual = config.testNamePattern;
    const pattern = selection.namePattern(specs.map(fileOf), usual?.source);
    if (pattern) config.testNamePattern = new RegExp(pattern, usual?.flags.replace(/[uv]/, ''));
  }
  const sharesModules = configs.some((config) => [config, ...Object.values(config.poolOptions ?? {})].some((each) => each?.isolate === false));
  return { specs, times: specs.length ? (sharesModules ? 1 : selection.times) : 0 };
}

function record(vitest, specs, report) {
  const paths = new Set(specs.map(fileOf));
  const files = vitest.state.getFiles([...paths]);
  for (const file of files) {
    const nameOf = namer();
    const tests = [...testsOf(file, [])];
    const [error] = file.result?.errors ?? [];
    if (error && !tests.length) report.add({ file: file.filepath, name: '', outcome: 'unloaded', ...failureOf(error) });
    if (file.result || file.mode !== 'run') paths.delete(file.filepath);
    for (const [test, suites] of tests) {
      const name = nameOf(file.filepath, [...suites, test].map((task) => task.name));
      const result = resultOf(test, [file, ...suites]);
      if (!result) report.hasGaps = true;
      else if (selection.has(file.filepath, name)) report.add({ file: file.filepath, name, ...result });
    }
  }
  report.hasGaps ||= paths.size > 0;
  for (const error of vitest.state.getUnhandledErrors()) {
    if (error?.VITEST_TEST_PATH) report.add({ file: error.VITEST_TEST_PATH, name: '', outcome: 'failed', ...failureOf(error) });
  }
}

function* testsOf(suite, suites) {
  for (const task of suite.tasks) {
    if (task.type === 'suite') yield* testsOf(task, [...suites, task]);
    else yield [task, suites];
  }
}

/** Undefined for a test that never ended. */
function resultOf(test, suites) {
  const state = test.result?.state;
  const isLeftOut = [test, ...suites].some((task) => task.mode === 'skip' || task.mode === 'todo');
  if (isLeftOut && !test.result) return { outcome: 'skipped' };
  // A test that passed on a retry keeps its errors. The error of a `beforeAll` or `afterAll` is its suite's.
  const [error] = [...(state === 'pass' ? [] : [test]), ...suites].flatMap((task) => task.result?.errors ?? []);
  if (error || state === 'fail') return { outcome: 'failed', ...failureOf(error) };
  if (state === 'pass') return { outcome: test.fails ? 'skipped' : 'passed' };
  return isLeftOut || state === 'skip' || state === 'todo' ? { outcome: 'skipped' } : undefined;
}

const failureOf = (error) => describeFailure(error, error?.diff ?? '');

module.exports = { install };
