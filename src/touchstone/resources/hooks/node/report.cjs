// Writes reports and reads the selection, in the forms that pipeline/runners/hooks.py describes.
'use strict';

// Taken now, as tests may replace them.
const { existsSync, openSync, readFileSync, readdirSync, rmSync, writeFileSync, writeSync } = require('fs');
const { join } = require('path');
const { stringify } = JSON;

const folder = process.env.TOUCHSTONE_REPORTS;
const selectionFile = process.env.TOUCHSTONE_SELECTION;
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

function openReport(runner) {
  if (existsSync(failureFile)) return { add() {}, complete() {} };
  const descriptor = openSync(join(folder, `report-${process.hrtime.bigint()}-${process.pid}.jsonl`), 'a');
  // Half of a surrogate pair is not valid JSON to the reader.
  const wellFormed = (_, value) => (typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\ufffd') : value);
  const add = (line) => void writeSync(descriptor, `${stringify(line, wellFormed)}\n`);
  add({ runner });
  return { add, complete: () => add({ complete: true }) };
}

/** Keeps the processes that tests start from reporting or selecting. */
function hideFromChildren() {
  const { env } = process;
  delete env.TOUCHSTONE_REPORTS;
  delete env.TOUCHSTONE_SELECTION;
  const options = (env.NODE_OPTIONS ?? '').replace(/\s*--require[ =]("[^"]*|\S*)\/node\/start\.cjs"?/, '');
  if (options.trim()) env.NODE_OPTIONS = options;
  else delete env.NODE_OPTIONS;
}

/** Without a selection, every test is selected. */
function readSelection() {
  if (!selectionFile) return { isPartial: false, times: 1, hasFile: () => true, isWhole: () => true, has: () => true };
  const { times, files } = JSON.parse(readFileSync(selectionFile, 'utf8'));
  const names = new Map(Object.entries(files).map(([file, each]) => [file, each && new Set(each)]));
  const isWhole = (file) => names.get(file) === null;
  return {
    isPartial: true,
    times,
    files,
    hasFile: (file) => names.has(file),
    isWhole,
    has: (file, name) => isWhole(file) || Boolean(names.get(file)?.has(name)),
  };
}

/** Names the tests of one file, which must come in the order of their definition. */
function namer() {
  const counts = new Map();
  return function unique(titles) {
    const name = titles.join(' > ').replace(/\p{Surrogate}/gu, '\ufffd') || '<anonymous>';
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    return count === 1 ? name : unique([`${name} (${count})`]);
  };
}

module.exports = { guarded, hideFromChildren, namer, openReport, readSelection, withdraw };
