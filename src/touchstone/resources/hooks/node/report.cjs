// Writes reports in the form that pipeline/runners/hooks.py describes.
'use strict';

// Taken now, as tests may replace them.
const { existsSync, openSync, readFileSync, readdirSync, rmSync, writeFileSync, writeSync } = require('fs');
const { join } = require('path');
const { entry } = require('./entry.cjs');
const { stringify } = JSON;

const folder = process.env.TOUCHSTONE_REPORTS;
const failureFile = join(folder, 'node-hook-failure.txt');

/** Wraps a function of ours, so that an error in it withdraws every report and leaves the runner alone. */
function guarded(action) {
  return function (...values) {
    try {
      return action.apply(this, values);
    } catch (error) {
      withdraw(error);
    }
  };
}

function withdraw(error) {
  try {
    writeFileSync(failureFile, String(error?.stack));
    for (const name of readdirSync(folder)) if (name.startsWith('report-')) rmSync(join(folder, name), { force: true });
  } catch {
    // Without the folder there is no report either.
  }
}

// Half of a surrogate pair is not valid JSON to the reader.
const wellFormed = (text) => text.replace(/\p{Surrogate}/gu, '\ufffd');

function openReport(runner) {
  if (existsSync(failureFile)) return { add() {}, complete() {} };
  const descriptor = openSync(join(folder, `report-${process.hrtime.bigint()}-${process.pid}.jsonl`), 'a');
  const encode = (_, value) => (typeof value === 'string' ? wellFormed(value) : value);
  const add = (line) => void writeSync(descriptor, `${stringify(line, encode)}\n`);
  add({ runner });
  return { add, complete: () => add({ complete: true }) };
}

/** Keeps the processes that tests start from reporting or selecting. */
function hideFromChildren() {
  const { env } = process;
  for (const name of ['TOUCHSTONE_REPORTS', 'TOUCHSTONE_SELECTION', 'TOUCHSTONE_REPEATED', 'TOUCHSTONE_TYPE_RECORDS']) delete env[name];
  const options = (env.NODE_OPTIONS ?? '').replace(`--require ${stringify(join(__dirname, 'start.cjs'))}`, '').trim();
  if (options) env.NODE_OPTIONS = options;
  else delete env.NODE_OPTIONS;
}

const isHidden = () => !process.env.TOUCHSTONE_REPORTS;

let root;
/** Leaves out the paths of the repository and of the gate's temporary folders, which differ in each run. */
function fullName(titles) {
  root ??= readFileSync(join(__dirname, '../root'), 'utf8');
  const name = wellFormed(titles.join(' > ')) || '<anonymous>';
  return name.replaceAll(`${root}/`, '').replaceAll(root, '.').replaceAll(join(folder, '..'), '');
}

/** Names the tests of each file, which must come in the order of their definition. */
function namer() {
  const counts = new Map();
  function unique(file, name) {
    const key = `${file}\0${name}`;
    const count = (counts.get(key) ?? 0) + 1;
    counts.set(key, count);
    return count === 1 ? name : unique(file, `${name} (${count})`);
  }
  return (file, titles) => unique(file, fullName(titles));
}

module.exports = { entry, fullName, guarded, hideFromChildren, isHidden, namer, openReport };
