# The layers, lowest first. Each may use only what it lists.

# policy

# net and http

# config

# discovery

# store

# plan

# gateway and admin

# cli
