# LLM budgets: each team may spend $500 a month over all models of two providers, and each consumer may
# use 200,000 tokens a minute. The prices are examples. See docs/llm.md.
#
# Point the SDKs of OpenAI and Anthropic at Kong, with a consumer's key as their API key.
_format_version: "3.0"

services:
  - name: openai
    url: http://upstream:8080 # the provider
    read_timeout: 600000
    routes:
      - name: openai
        paths: [/v1]
        strip_path: false
        response_buffering: false # Kong passes each event of a stream on at once
    plugins:
      - name: request-transformer
        config:
          add: {headers: ["Authorization:Bearer YOUR_OPENAI_KEY"]}

  - name: anthropic
    url: http://upstream:8080 # the provider
    read_timeout: 600000
    routes:
      - name: anthropic
        paths: [/v1/messages]
        strip_path: false
        response_buffering: false
    plugins:
      - name: request-transformer
        config:
          add: {headers: ["X-Api-Key:YOUR_ANTHROPIC_KEY"]}

plugins:
  - name: key-auth
    config:
      key_names: [authorization, x-api-key, apikey]
      hide_credentials: true

  - name: rate-limiting-go
    config:
      namespace: llm
      strategy: redis
      identifier: tag
      tag_prefix: "team:"
      limit: [500000000] # $500, in millionths
      period: month
      notify_at: [80, 100]
      error_message: Your team has spent this month's budget.
      on_reply:
        llm_tokens:
          currency: USD # each weight is the price of a million tokens
          ask_for_usage: true
          input: 5 # for a model that nothing below matches
          output: 25
          models:
            - {match: "gpt-4o-mini*", input: 0.15, cached_input: 0.075, output: 0.6}
            - {match: "gpt-4o*", input: 2.5, cached_input: 1.25, output: 10}
            - {match: "text-embedding-3-small", input: 0.02}
            - {match: "claude-haiku-*", input: 1, cached_input: 0.1, cache_write: 1.25, output: 5}
            - {match: "claude-sonnet-*", input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}
      rules:
        - name: tokens-a-minute
          identifier: consumer
          limit: [200000]
          window_size: [60]
          error_message: You have used too many tokens in the last minute.
          on_reply:
            llm_tokens: {}

consumers:
  # OpenAI's SDK puts "Bearer " before the key, and key-auth compares the whole header.
  - username: alice
    tags: ["team:search"]
    keyauth_credentials: [{key: alice-key}, {key: Bearer alice-key}]
  - username: bob
    tags: ["team:search"]
    keyauth_credentials: [{key: bob-key}, {key: Bearer bob-key}]
  - username: carol
    tags: ["team:support", "limit:llm:month=50000000"] # this team has $50
    keyauth_credentials: [{key: carol-key}, {key: Bearer carol-key}]
