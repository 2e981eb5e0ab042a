// Turns whatever a test threw into the `cause`, `error`, `stack` and `output` of a report's line.
'use strict';

const { resolve } = require('path');
const { fileURLToPath } = require('url');
const { inspect, stripVTControlCharacters: plain } = require('util');

const CHARACTERS = 3000;
const FRAMES = 8;
const FRAME = /^\s+at /;
// Mocha makes paths relative.
const PLACE = /^(?:\s+at (?:async )?(?:[^(/]*\()?)?((?!node:|<).*?)(?:\?[^/]*)?:\d+(?::\d+)?\)?$/;
const ASSERTION = /^\w*Assertion|^(\w*Error: )?(expect[(.]|assert[(.]|Snapshot `|expected (any )?number of assertions)/;
const TIMEOUT = /^(\w*Error: )?(thrown: "|: |Timeout - )*(Exceeded timeout of|Async callback was not invoked|Timeout of \d+ms|(test|hook) timed out)/i;
const cwd = process.cwd();

function describeFailure(thrown, detail = '') {
  const isError = typeof thrown?.message === 'string';
  const message = isError ? `${thrown.name ?? 'Error'}: ${thrown.message}` : `Error: ${inspect(thrown)}`;
  const error = plain(message).slice(0, CHARACTERS).trim();
  const lines = plain(String(thrown?.stack ?? '')).split('\n');
  // Node puts the place of a syntax error before the message.
  const frames = lines.filter((line, index) => FRAME.test(line) || (index === 0 && /^(file:\/\/)?\//.test(line)));
  const shown = frames.filter((line) => !/node_modules|node:|\/hooks\/node\//.test(line)).slice(0, FRAMES);
  return {
    cause: TIMEOUT.test(error) ? 'timeout' : isAssertion(thrown) || ASSERTION.test(error) ? 'assertion' : 'error',
    error,
    stack: [...new Set(frames.flatMap(fileOf))].filter((file) => !file.startsWith(`${__dirname}/`)),
    output: [`${error}\n${plain(detail)}`.slice(0, CHARACTERS).trim(), ...shown].join('\n'),
  };
}

function isAssertion(thrown) {
  return thrown?.code === 'ERR_ASSERTION' || /Assertion|JestExtend/.test(thrown?.name) || Boolean(thrown?.matcherResult ?? thrown?.showDiff);
}

function fileOf(frame) {
  const place = PLACE.exec(frame.slice(0, CHARACTERS))?.[1];
  if (!place) return [];
  return [place.startsWith('file:') ? fileURLToPath(place) : resolve(cwd, place)];
}

module.exports = { describeFailure, isAssertion };
