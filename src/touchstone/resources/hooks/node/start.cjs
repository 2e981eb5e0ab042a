// Loaded into every Node process of a test gate, so it does little until it knows that the process is a test runner.
'use strict';

/** The modules that show what a process is. Each has a file of ours, whose `install` may replace its exports. */
const KNOWN_MODULES = [
  [/\/jest-config\/build\/index\.js$/, './jest.cjs'],
  [/\/mocha\/lib\/mocha\.c?js$/, './mocha.cjs'],
  [/\/node_modules\/foreground-child\/(dist\/c\w+\/)?index\.js$/, './coverage.cjs'],
];

function start() {
  const { entry, guarded, isHidden } = require('./report.cjs');
  const notice = guarded((loaded, filename) => {
    const known = KNOWN_MODULES.find(([pattern]) => pattern.test(filename));
    if (known && !isHidden()) require(known[1]).install(loaded);
  });
  guarded(() => {
    if (process.env.TOUCHSTONE_SELECTION && require('./checkers.cjs').isOnlyChecking()) process.exit(0);
    if (entry.includes('/typescript/')) require('./typescript.cjs');
    if (entry.includes('/node_modules/vitest/')) return require('./vitest.cjs').install();
    require('./node-test.cjs').install();
    if (isHidden()) return;
    const { prototype } = require('module');
    const { load } = prototype;
    prototype.load = function (filename, ...rest) {
      const result = load.call(this, filename, ...rest);
      notice(this, filename);
      return result;
    };
  })();
}

if (process.env.TOUCHSTONE_REPORTS && require('worker_threads').isMainThread) start();
