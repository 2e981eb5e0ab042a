// Mocha. This wraps the methods that load and run the tests, and listens to the runner as a reporter does.
'use strict';

const { readFileSync } = require('fs');
const { resolve } = require('path');
const { describeFailure } = require('./failure.cjs');
const { entry, guarded, hideFromChildren, isHidden, namer, openReport } = require('./report.cjs');
const selection = require('./selection.cjs');

const DEFINES_TESTS = /^(describe|context|suite|it|test)\b/m;
const SETS_UP_OTHERS = /^(before|after|setup|teardown|suiteSetup|suiteTeardown)|^(?!describe|it\b)\S.*(should|register|use\(|global|process\.env)/m;

// The first to load or run. Any other is one that a test made.
let main, report;
let unloaded = 0;

function install({ exports: Mocha }) {
  const { loadFilesAsync, run } = Mocha.prototype;
  Mocha.prototype.loadFilesAsync = function (...values) {
    const load = () => loadFilesAsync.apply(this, values);
    return guarded(isMain)(this) ? loadFiles(this, load) : load();
  };
  Mocha.prototype.run = function (done) {
    if (!guarded(isMain)(this)) return run.call(this, done);
    guarded(configure)(this);
    const runner = run.call(this, unloaded ? (failures) => done(failures + unloaded) : done);
    guarded(listen)(runner);
    return runner;
  };
  const isCommand = entry.includes('/node_modules/mocha/');
  if (isCommand && selection.scripts.some((file) => file.startsWith(`${process.cwd()}/`))) selection.repeatProcess();
}

function isMain(mocha) {
  if (!isHidden()) {
    hideFromChildren();
    report = openReport('mocha');
    main = mocha;
  }
  return mocha === main;
}

async function loadFiles(mocha, load) {
  const all = mocha.files;
  const size = () => mocha.suite.suites.length + mocha.suite.tests.length;
  const needed = guarded(neededFiles)(all) ?? all;
  // One at a time, to know which one fails.
  for (const batch of needed.length ? needed.map((file) => [file]) : [[]]) {
    const sizeBefore = size();
    mocha.files = batch;
    try {
      await load();
    } catch (error) {
      const file = resolve(batch[0]);
      if (selection.hasFile(file)) {
        unloaded++;
        guarded(() => report.add({ file, name: '', outcome: 'unloaded', ...describeFailure(error) }))();
      }
      // Other selected tests can still run, unless the file left a suite half defined.
      if (!selection.isPartial || size() !== sizeBefore) throw error;
      console.error(error);
    }
  }
  mocha.files = all;
}

/** All files share one process, so those that may set up the selected ones load too. */
function neededFiles(files) {
  if (!selection.isPartial) return files;
  if (!files.some((file) => selection.hasFile(resolve(file)))) return [];
  return files.filter((file) => {
    const text = readFileSync(file, 'utf8');
    return selection.hasFile(resolve(file)) || !DEFINES_TESTS.test(text) || SETS_UP_OTHERS.test(text);
  });
}

function configure(mocha) {
  mocha.options.bail = false;
  if (!selection.isPartial) return;
  mocha.options.failZero = false;
  if (mocha.options.parallel) mocha.files = mocha.files.filter((file) => selection.hasFile(resolve(file)));
}

function listen(runner) {
  const nameOf = namer();
  const cases = new Map();
  function caseOf(attempt) {
    const test = (!runner.isParallelMode?.() && attempt.retriedTest?.()) || attempt;
    if (!cases.has(test)) cases.set(test, { file: resolve(test.file), name: nameOf(test.file, test.titlePath()) });
    return cases.get(test);
  }
  const isSelected = ({ file, name }) => selection.has(file, name);
  const matches = (test) => runner._grep.test(test.fullTitle()) !== Boolean(runner._invert);
  function prepare(suite) {
    suite.bail(false);
    suite.tests = suite.tests.filter((test) => isSelected(caseOf(test)));
    for (const test of suite.tests) if (!matches(test)) caseOf(test).outcome = 'skipped';
    suite.suites.forEach(prepare);
  }
  function fail(test, error) {
    if (caseOf(test).outcome !== 'failed') Object.assign(caseOf(test), { outcome: 'failed', ...describeFailure(error) });
  }
  let hasGaps = false;
  function failHook(hook, error) {
    // A worker of a parallel run sends no suite with it, and an error outside any test has none.
    if (!hook.parent?.eachTest || hook.type !== 'hook') {
      hasGaps = true;
      if (hook.file) report.add({ file: resolve(hook.file), name: '', outcome: 'failed', ...describeFailure(error) });
      return;
    }
    const isForAll = /^"\w+ all" hook/.test(hook.title);
    hook.parent.eachTest((test) => {
      const { outcome } = caseOf(test);
      if (test.isPending()) caseOf(test).outcome = 'skipped';
      else if (!outcome || (outcome === 'passed' && (isForAll || test === hook.ctx.currentTest))) fail(test, error);
    });
  }
  const start = guarded(() => prepare(runner.suite));
  if (runner.stats?.start) start();
  else runner.prependOnceListener('start', start);
  runner.on('pass', guarded((test) => void (caseOf(test).outcome ??= 'passed')));
  runner.on('pending', guarded((test) => void (caseOf(test).outcome ??= 'skipped')));
  runner.on('fail', guarded((failed, error) => (failed.type === 'test' ? fail : failHook)(failed, error)));
  runner.prependOnceListener('end', guarded(() => {
    const selected = [...cases.values()].filter(isSelected);
    selected.filter((line) => line.outcome).forEach(report.add);
    if (!hasGaps && selected.every((line) => line.outcome)) report.complete();
  }));
}

module.exports = { install };
