// A provider that refuses to say goodbye.
module.exports = class {
  id() {
    return 'moody';
  }
  async callApi(prompt) {
    if (prompt.includes('bye')) return { error: 'refused' };
    return { output: 'hello', cost: 0.002, tokenUsage: { prompt: 5, completion: 1, total: 6 } };
  }
};
