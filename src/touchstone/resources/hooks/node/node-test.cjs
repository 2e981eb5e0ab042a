// node:test. Adding a reporter would change its output, and its patterns cannot select by suite path on Node 18 or 20.
// So this reads the runner's own test objects, which async_hooks shows, in the process of each test file.
'use strict';

const { readFileSync, realpathSync } = require('fs');
const { entry, fullName, guarded, hideFromChildren, isHidden, namer, openReport } = require('./report.cjs');
const selection = require('./selection.cjs');

const isStartedByRunner = Boolean(process.env.NODE_TEST_CONTEXT);
const isSuite = (test) => test.constructor.name === 'Suite';
const isFile = (test) => test.constructor.name === 'FileTest';
const ancestry = (test) => (test.parent ? [...ancestry(test.parent), test] : []);

const created = [];
const cases = new Map();
let report, nameOf, describeFailure, isAssertion, uncaught, isFinished;

function install() {
  const isTestFile = isStartedByRunner || importsNodeTest();
  if (isTestFile) refuseSnapshotUpdates();
  // Before Node 24, that limit is for the whole process.
  const hasTimeLimit = process.execArgv.some((each) => /^--test-timeout(?!=0$)/.test(each));
  if (isTestFile && selection.hasFile(entry) && !hasTimeLimit) selection.repeatProcess();
  if (isStartedByRunner) {
    begin();
    hideFromChildren();
    if (!selection.hasFile(entry)) process.exit(0);
  }
  process.on('uncaughtExceptionMonitor', guarded((error) => {
    uncaught ??= { error, isEarly: !created.some((test) => test.parent && test.startTime) };
    if (isTestFile) begin();
    // Node 18 and 20 then end the process with no exit event.
    if (uncaught.isEarly && created.some((test) => test.parent)) finish(1);
  }));
  if (isTestFile || process.execArgv.includes('--test')) return watchTests();
  // The runner adds this listener just before it makes its first test.
  process.on('newListener', function notice(event) {
    if (event !== 'beforeExit' || !process.moduleLoadList.includes('NativeModule internal/test_runner/harness')) return;
    process.off('newListener', notice);
    if (!isHidden()) guarded(watchTests)();
  });
}

function importsNodeTest() {
  if (!/\.[cm]?[jt]sx?$/.test(entry) || entry.includes('/node_modules/') || process.execArgv.includes('--test')) return false;
  return /(from|require\()\s*['"]node:test['"]/.test(readFileSync(entry, 'utf8'));
}

/** The flag cannot be turned off in a process that has it. */
function refuseSnapshotUpdates() {
  const flags = process.execArgv.filter((each) => each !== '--test-update-snapshots');
  if (flags.length === process.execArgv.length) return;
  const argv = [...flags, ...process.argv.slice(1)];
  process.exit(require('child_process').spawnSync(process.execPath, argv, { stdio: 'inherit' }).status ?? 1);
}

function begin() {
  if (report) return;
  ({ describeFailure, isAssertion } = require('./failure.cjs'));
  nameOf = namer();
  report = openReport('node:test');
  process.on('exit', guarded(finish));
}

function watchTests() {
  const init = guarded((test) => {
    const kind = test.constructor.name;
    if (kind === 'TestHook') return;
    created.push(test);
    // A test is still empty here, so it is looked at when it starts. The root never starts.
    const { start } = test;
    test.start = function (...values) {
      guarded(prepare)(this);
      return start.apply(this, values);
    };
  });
  require('async_hooks').createHook({ init: (_, type, __, resource) => void (type === 'Test' && init(resource)) }).enable();
}

function prepare(test) {
  if (!test.parent) return;
  begin();
  if (!isFile(test)) hideFromChildren();
  if (!selection.isPartial || isNeeded(test)) return;
  if (isSuite(test)) Object.assign(test.hooks, { before: [], after: [] });
  else Object.assign(test, { skipped: true, fn() {} });
}

function isNeeded(test) {
  if (isFile(test)) return selection.hasFile(realpathSync(test.name));
  // Subtests are steps of their test, which may depend on them.
  if (!ancestry(test.parent).every(isSuite)) return true;
  nameNewTests();
  const file = fileOf(test);
  const prefix = `${fullName(titles(test))} > `;
  return selection.has(file, cases.get(test)?.name) || selection.namesIn(file).some((name) => name.startsWith(prefix));
}

const titles = (test) => ancestry(test).map((each) => each.name);
// With `--test-isolation=none`, one process runs many files.
const fileOf = (test) => (process.execArgv.includes('--test') && ancestry(test)[0].entryFile) || entry;

let named = 0;
function nameNewTests() {
  for (; named < created.length; named++) {
    const test = created[named];
    if (!test.parent || isSuite(test) || isFile(test)) continue;
    const file = fileOf(test);
    cases.set(test, { file, name: nameOf(file, titles(test)) });
  }
}

function finish(code) {
  if (isFinished) return;
  isFinished = true;
  nameNewTests();
  const tests = created.filter((test) => test.parent);
  const isUnloaded = uncaught?.isEarly && !tests.some((test) => test.startTime);
  const isComplete = isUnloaded || tests.every((test) => test.parent.parent || test.endTime || test.filtered);
  const lines = [...cases].filter(([test]) => test.endTime && !test.filtered).map(([test, id]) => ({ ...id, ...resultOf(test) }));
  const isExplained = lines.some((line) => line.outcome === 'failed');
  for (const line of lines) if (selection.has(line.file, line.name)) report.add(line);
  if (isComplete && !isExplained && !tests.some(isFile) && selection.hasFile(entry)) reportFile(code, tests);
  if (isComplete) report.complete();
}

/** Reports what no test accounts for. A file that defines no test is itself one. */
function reportFile(code, tests) {
  const file = { file: entry, name: '' };
  if (!code) {
    if (!tests.length && !importsNodeTest()) report.add({ ...file, outcome: 'passed' });
    return;
  }
  const suite = tests.find((test) => isSuite(test) && test.error);
  const error = uncaught?.error ?? suite?.error.cause ?? new Error(`the process exited with ${code}`);
  const isUnloaded = uncaught ? uncaught.isEarly && !(isAssertion(error) && !importsNodeTest()) : Boolean(suite);
  report.add({ ...file, outcome: isUnloaded ? 'unloaded' : 'failed', ...describeFailure(error) });
}

function resultOf(test) {
  if (ancestry(test).some((each) => each.skipped || each.isTodo || each.expectFailure)) return { outcome: 'skipped' };
  const error = errorOf(test);
  if (!error) return { outcome: 'passed' };
  // The runner wraps what was thrown, and has only a sentence for a timeout or a cancelled test.
  const isSentence = typeof error.cause === 'string';
  return { outcome: 'failed', ...describeFailure(isSentence ? { message: error.cause } : (error.cause ?? error)) };
}

/** The error behind a test's failure, which may be that of a subtest, a suite or a hook. */
function errorOf(test) {
  const isOwn = (error) => error && !['subtestsFailed', 'cancelledByParent'].includes(error.failureType);
  if (isOwn(test.error)) return test.error;
  if (test.error?.failureType === 'subtestsFailed') return test.subtests.map(errorOf).find(Boolean) ?? test.error;
  for (let parent = test.parent; parent; parent = parent.parent) {
    const { error } = parent;
    if (isOwn(error) && (test.error || isSuite(parent) || error.failureType === 'hookFailed')) return error;
    const hook = parent.hooks.after.find((each) => each.error);
    if (hook) return hook.error;
  }
  return test.error;
}

module.exports = { install };
