// Loaded into every Node process of a test gate, so it does little until it knows that the process is a test runner.
'use strict';

if (process.env.TOUCHSTONE_REPORTS && require('worker_threads').isMainThread) {
  const { guarded } = require('./report.cjs');
  guarded(() => require('./node-test.cjs').install())();
}
