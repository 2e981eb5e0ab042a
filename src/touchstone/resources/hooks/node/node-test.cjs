// node:test. Adding a reporter would change its output, and its patterns cannot select by suite path on Node 18 or 20.
// So this reads the runner's own test objects, which async_hooks shows, in the process of each test file.
'use strict';

const { readFileSync, realpathSync } = require('fs');
const { resolve } = require('path');
const { guarded, hideFromChildren, namer, openReport, readSelection } = require('./report.cjs');

const isStartedByRunner = Boolean(process.env.NODE_TEST_CONTEXT);
const isSuite = (test) => test.constructor.name === 'Suite';
const isFile = (test) => test.constructor.name === 'FileTest';
const ancestry = (test) => (test.parent ? [...ancestry(test.parent), test] : []);

const created = [];
const cases = new Map();
const namers = new Map();
let entry, selection, report, describeFailure, isAssertion, uncaught, isFinished;

function install() {
  entry = entryFile();
  const isTestFile = isStartedByRunner || importsNodeTest();
  if (isTestFile) repeat();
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
    guarded(watchTests)();
  });
}

function entryFile() {
  try {
    return require.resolve(resolve(process.argv[1]));
  } catch {
    return '';
  }
}

function importsNodeTest() {
  if (!/\.[cm]?[jt]sx?$/.test(entry) || entry.includes('/node_modules/') || process.execArgv.includes('--test')) return false;
  return /(from|require\()\s*['"]node:test['"]/.test(readFileSync(entry, 'utf8'));
}

/** Runs all but the last of a selected file's repeats, each in a process of its own. */
function repeat() {
  const { times, hasFile } = readSelection();
  const isRepeat = process.env.TOUCHSTONE_REPEAT;
  delete process.env.TOUCHSTONE_REPEAT;
  // Before Node 24, that limit is for the whole process.
  if (isRepeat || !hasFile(entry) || process.execArgv.some((each) => /^--test-timeout(?!=0$)/.test(each))) return;
  for (let count = 1; count < times; count++) {
    require('child_process').spawnSync(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
      env: { ...process.env, TOUCHSTONE_REPEAT: '1' },
      stdio: 'ignore',
    });
  }
}

function begin() {
  if (report) return;
  ({ describeFailure, isAssertion } = require('./failure.cjs'));
  selection = readSelection();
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
  test.skipped = true;
  test.fn = () => {};
  if (isSuite(test)) test.hooks = { ...test.hooks, before: [], after: [] };
}

function isNeeded(test) {
  if (isFile(test)) return selection.hasFile(realpathSync(test.name));
  if (isSuite(test)) return selection.hasFile(fileOf(test));
  // Subtests are steps of their test, which may depend on them.
  if (!ancestry(test.parent).every(isSuite)) return true;
  nameNewTests();
  const { file, name } = cases.get(test);
  const prefix = `${titles(test).join(' > ')} > `;
  return selection.has(file, name) || Boolean(selection.files[file]?.some((each) => each.startsWith(prefix)));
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
    if (!namers.has(file)) namers.set(file, namer());
    cases.set(test, { file, name: namers.get(file)(titles(test)) });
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
  const isTimeout = error.failureType === 'testTimeoutFailure' || /^test timed out after/.test(error.cause);
  const thrown = typeof error.cause === 'string' && error.failureType !== 'testCodeFailure' ? new Error(error.cause) : error.cause;
  if (thrown !== error.cause) thrown.stack = '';
  return { outcome: 'failed', ...describeFailure(thrown ?? error, { cause: isTimeout ? 'timeout' : undefined }) };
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
