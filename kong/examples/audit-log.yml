# Audit records in a file of their own, apart from Kong's access log.
#
# Kong's logging plugins write a line for every request. This one removes all but the record, so an
# admitted request leaves {} and no API key in a header or query reaches the file. Read it with
#
#   jq -c '.rate_limiting // empty' /var/log/kong/audit.log
_format_version: "3.0"

services:
  - name: orders
    url: http://upstream:8080
    routes:
      - {name: orders, paths: [/orders]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config: {limit: [5], window_size: [3600], strategy: redis}

plugins:
  # The fields stay removed for the logging plugins that run after this one: udp-log, tcp-log, loggly
  # and syslog. http-log runs before it, and proxy_access_log is not affected.
  - name: file-log
    config:
      path: /var/log/kong/audit.log
      custom_fields_by_lua:
        request: return nil # its headers and URL hold credentials
        response: return nil
        authenticated_entity: return nil
        client_ip: return nil
        consumer: return nil
        correlation_id: return nil
        latencies: return nil
        route: return nil
        service: return nil
        source: return nil
        started_at: return nil
        tries: return nil
        upstream_status: return nil
        upstream_uri: return nil
        workspace: return nil
        workspace_name: return nil

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
