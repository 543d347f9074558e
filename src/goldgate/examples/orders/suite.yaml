name: orders
agent: agent.py:v1  # v2 is a refactor, and v3 has a bug
proxy: {openai: "http://127.0.0.1:PORT/v1"}  # the made-up model, which `python model.py` serves
cases: questions.csv  # all made up
graders: [contains]
concurrency: 2
gate:
  regression: {margin: 0.1}  # catch a drop of 10 points in accuracy
