name: routing
agent: router.py:v1  # router.py:v2 is cheaper, and worse
cases: tickets.csv  # all made up
graders: [equals]
gate:
  regression: {margin: 0.05}  # catch a drop of 5 points in accuracy
