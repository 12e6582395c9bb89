_format_version: "3.0"
_ignore:
  - &tier
    limit: [60]
    window_size: [60]
  - &old {minute: 30, limit_by: ip}
services:
  - name: a
    url: http://a.internal
    plugins:
      - name: rate-limiting-advanced
        config: *tier # as everywhere
  - name: b
    url: http://b.internal
    plugins:
      - name: rate-limiting
        config:
          # From the old gateway.
          <<: *old
          hour: 900
  - name: c
    url: http://c.internal
    plugins: &plugins
      - name: rate-limiting
        config: *old # unchanged for years
  - name: d
    url: http://d.internal
    plugins: *plugins
