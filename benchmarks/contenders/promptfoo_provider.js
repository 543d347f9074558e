// The timed agents of workload.py, for promptfoo.
module.exports = class {
  constructor(options) {
    this.sleeps = options.config.agent !== "instant";
  }

  id() {
    return "echo";
  }

  async callApi(text) {
    if (this.sleeps) await new Promise((wake) => setTimeout(wake, 200));
    return { output: text };
  }
};
