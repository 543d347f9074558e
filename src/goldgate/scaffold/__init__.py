"""The files that `goldgate init` adds to a project: CI workflows and Agent Skills."""
