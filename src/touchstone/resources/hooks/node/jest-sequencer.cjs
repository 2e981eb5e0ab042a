// Keeps the selected files of those that Jest would run, and repeats them. Each run of a file has fresh modules.
'use strict';

const { pathToFileURL } = require('url');
const selection = require('./selection.cjs');

module.exports = class Sequencer {
  /** The path of the sequencer that this one replaces, which may leave files out. */
  static usual;
  #usual;

  constructor(...values) {
    this.#usual = import(pathToFileURL(Sequencer.usual)).then(({ default: made }) => new (made.default ?? made)(...values));
  }

  async shard(...values) {
    return (await this.#usual).shard(...values);
  }

  async sort(tests) {
    const selected = (await (await this.#usual).sort(tests)).filter((test) => selection.hasFile(test.path));
    return Array.from({ length: selection.times }, () => selected.map((test) => ({ ...test }))).flat();
  }

  cacheResults() {}
};
