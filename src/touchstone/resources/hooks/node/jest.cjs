// Jest. Every way to start it reads its settings with jest-config, so this changes those, and is itself a reporter.
'use strict';

const { stripVTControlCharacters: plain } = require('util');
const { describeFailure } = require('./failure.cjs');
const { guarded, hideFromChildren, namer, openReport } = require('./report.cjs');
const selection = require('./selection.cjs');

const CRASH = /jest worker process|child process exceptions|Call retries were exceeded|Jest worker ran out of memory/;

function install(loaded) {
  const { readConfigs } = loaded.exports;
  loaded.exports.readConfigs = async (...values) => {
    const configs = await readConfigs(...values);
    return guarded(changed)(configs) ?? configs;
  };
}

function changed(configs) {
  hideFromChildren();
  const usual = configs.globalConfig;
  const reporters = [...(usual.reporters ?? [['default', {}]]), [__filename, {}]];
  const config = { ...usual, bail: 0, ci: true, updateSnapshot: 'none', reporters };
  if (selection.isPartial) {
    require('./jest-sequencer.cjs').usual = usual.testSequencer;
    Object.assign(config, {
      collectCoverage: false,
      passWithNoTests: true,
      testNamePattern: selection.namePattern(selection.scripts, usual.testNamePattern),
      testSequencer: require.resolve('./jest-sequencer.cjs'),
      // Repeats of a file would otherwise compete for its ports and files.
      maxWorkers: selection.times > 1 ? 1 : usual.maxWorkers,
    });
  }
  return { ...configs, globalConfig: Object.freeze(config) };
}

class Reporter {
  static install = install;
  #report;
  #hasCrashed = false;

  onRunStart = guarded(() => {
    this.#report = openReport('jest');
  });

  onTestResult = guarded((_, { testFilePath: file, testResults, testExecError, failureMessage }) => {
    const nameOf = namer();
    for (const test of testResults) {
      const name = nameOf(file, [...test.ancestorTitles, test.title]);
      if (selection.has(file, name)) this.#report.add({ file, name, ...resultOf(test) });
    }
    if (!testExecError) return;
    this.#hasCrashed ||= CRASH.test(testExecError.message);
    // Jest does not say which tests an `afterAll` that failed belongs to.
    const outcome = testResults.length || CRASH.test(testExecError.message) ? 'failed' : 'unloaded';
    const { stack, message } = testExecError;
    const text = /^\S/.test(stack ?? '') ? stack : `${message || failureMessage}\n${stack ?? ''}`;
    this.#report.add({ file, name: '', outcome, ...describeFailure(parse(text)) });
  });

  onRunComplete = guarded((_, { wasInterrupted, runExecError }) => {
    if (!wasInterrupted && !runExecError && !this.#hasCrashed) this.#report.complete();
  });

  getLastError() {}
}

function resultOf({ status, failing, failureMessages, failureDetails }) {
  if (status !== 'failed') return { outcome: status === 'passed' && !failing ? 'passed' : 'skipped' };
  const { matcherResult, code } = failureDetails?.[0] ?? {};
  return { outcome: 'failed', ...describeFailure({ ...parse(failureMessages[0] ?? ''), matcherResult, code }) };
}

/** Workers send an error as text. */
function parse(text) {
  const stack = plain(text);
  const head = stack.split(/\n\s+at /, 1)[0];
  const [, name = 'Error', message = head] = /^(\w*Error)(?: \[\w+\])?: ([^]*)/m.exec(head) ?? [];
  return { name, message, stack };
}

module.exports = Reporter;
