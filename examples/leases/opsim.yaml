version: 1
postgres: DATABASE_URL
setup: python payouts.py
# Each taking of the lease gets a new token.
allow: duplicate-effect:postgres:payouts.token
