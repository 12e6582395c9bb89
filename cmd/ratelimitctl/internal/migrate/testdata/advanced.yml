# The payments gateway.
_format_version: "3.0"

services:
  - name: payments
    url: http://payments.internal:8080
    plugins:
      - name: key-auth
      # Agreed with the card schemes.
      - name: rate-limiting-advanced # shared by every node
        config: &payments
          limit: [100, 5000] # a minute, an hour
          window_size: [60, 3600]
          strategy: redis
          sync_rate: 0.5
          redis: &redis
            host: ${{ env "DECK_REDIS_HOST" }}
            password: "{vault://env/redis-password}"

  - name: refunds
    url: http://refunds.internal:8080
    plugins:
      - name: rate-limiting-advanced
        config: *payments

  - name: statements
    url: "http://${{ env "DECK_STATEMENTS" }}:8080"
    plugins:
      - name: rate-limiting-advanced
        ordering: null
        config:
          <<: *payments
          limit:
            - ${{ env "DECK_LIMIT" | toInt }}
            - 900
          sync_rate: -1 # never
      - name: proxy-cache-advanced
        config: {strategy: redis, redis: *redis}

  - name: status
    url: http://status.internal:8080
    plugins:
      - name: "rate-limiting-advanced"
        config: {limit: [10], window_size: [1], identifier: ip, sync_rate: 1, disable_penalty: true}
# The end.
