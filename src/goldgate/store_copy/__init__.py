"""`goldgate copy`: adds all that one store holds to another."""
