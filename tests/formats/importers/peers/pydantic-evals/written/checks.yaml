# yaml-language-server: $schema=checks_schema.json
name: checks
cases:
- name: expected-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: expected-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - EqualsExpected
- name: equals-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: equals-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 1e3
- name: number-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: number-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - Equals: 42.0
- name: contains-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: contains-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New York
- name: dot-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: dot-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - Contains: New.York
- name: folded-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: folded-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - Contains:
      value: NEW YORK
      case_sensitive: false
- name: text-0
  inputs: New York
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-1
  inputs: new york
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-2
  inputs: New  York
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-3
  inputs: In New York.
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-4
  inputs: NewxYork
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-5
  inputs: 1e3
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-6
  inputs: 'no'
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
- name: text-7
  inputs: 42
  metadata: null
  expected_output: New York
  evaluators:
  - IsInstance: str
evaluators:
- MaxDuration: PT1M30S
report_evaluators: []
