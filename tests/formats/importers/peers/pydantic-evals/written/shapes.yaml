# yaml-language-server: $schema=shapes_schema.json
name: shapes
cases:
- name: expected-0
  inputs:
    city: Oslo
    n: 1.0e-05
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - EqualsExpected
- name: expected-1
  inputs:
    city: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - EqualsExpected
- name: expected-2
  inputs:
    town: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - EqualsExpected
- name: expected-3
  inputs:
  - city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - EqualsExpected
- name: expected-4
  inputs:
  - a city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - EqualsExpected
- name: expected-5
  inputs:
  - 3
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - EqualsExpected
- name: equals-0
  inputs:
    city: Oslo
    n: 1.0e-05
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Equals:
      value:
        city: Oslo
- name: equals-1
  inputs:
    city: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Equals:
      value:
        city: Oslo
- name: equals-2
  inputs:
    town: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Equals:
      value:
        city: Oslo
- name: equals-3
  inputs:
  - city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Equals:
      value:
        city: Oslo
- name: equals-4
  inputs:
  - a city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Equals:
      value:
        city: Oslo
- name: equals-5
  inputs:
  - 3
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Equals:
      value:
        city: Oslo
- name: part-0
  inputs:
    city: Oslo
    n: 1.0e-05
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains:
      value:
        city: Oslo
- name: part-1
  inputs:
    city: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains:
      value:
        city: Oslo
- name: part-2
  inputs:
    town: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains:
      value:
        city: Oslo
- name: part-3
  inputs:
  - city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains:
      value:
        city: Oslo
- name: part-4
  inputs:
  - a city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains:
      value:
        city: Oslo
- name: part-5
  inputs:
  - 3
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains:
      value:
        city: Oslo
- name: key-0
  inputs:
    city: Oslo
    n: 1.0e-05
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: city
- name: key-1
  inputs:
    city: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: city
- name: key-2
  inputs:
    town: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: city
- name: key-3
  inputs:
  - city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: city
- name: key-4
  inputs:
  - a city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: city
- name: key-5
  inputs:
  - 3
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: city
- name: item-0
  inputs:
    city: Oslo
    n: 1.0e-05
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: 3
- name: item-1
  inputs:
    city: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: 3
- name: item-2
  inputs:
    town: Oslo
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: 3
- name: item-3
  inputs:
  - city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: 3
- name: item-4
  inputs:
  - a city
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: 3
- name: item-5
  inputs:
  - 3
  metadata: null
  expected_output:
    city: Oslo
    n: 1.0e-05
  evaluators:
  - Contains: 3
evaluators: []
report_evaluators: []
