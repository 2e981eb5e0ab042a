// c8 and nyc start the tests with foreground-child, and report and check coverage in the function that they give it.
'use strict';

const { entry } = require('./report.cjs');
const selection = require('./selection.cjs');

function install(loaded) {
  if (!selection.isPartial || !/\/node_modules\/(c8|nyc)\//.test(entry)) return;
  const start = loaded.exports.foregroundChild ?? loaded.exports;
  function foregroundChild(...values) {
    delete process.env.NODE_V8_COVERAGE;
    return start(...values.filter((value) => typeof value !== 'function'));
  }
  loaded.exports = Object.assign(foregroundChild, loaded.exports, { foregroundChild });
}

module.exports = { install };
