# Every key is described in configuration.md, in /usr/share/doc/stopbank.
# After a change: systemctl reload stopbank

# This machine only. ":8080" is every IPv4 address.
listen: 127.0.0.1:8080

# The dashboard, metrics, and `stopbank status`.
admin: 127.0.0.1:9901

upstreams:
  service:
    endpoints: [127.0.0.1:8000]

routes:
  - {path: /, upstream: service}

# Under systemd, Stopbank may write only in /var/lib/stopbank, /var/log/stopbank and /run/stopbank.
# store: /var/lib/stopbank/stopbank.db
# access_log: /var/log/stopbank/access.log
