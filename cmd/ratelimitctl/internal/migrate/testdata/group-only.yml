_format_version: "3.0"
consumers:
  - {username: ada, id: 6f1c0f5e-0000-4000-8000-000000000001}
consumer_groups:
  - {name: trial, id: 6f1c0f5e-0000-4000-8000-000000000002}
consumer_group_consumers:
  - consumer: 6f1c0f5e-0000-4000-8000-000000000001
    consumer_group: 6f1c0f5e-0000-4000-8000-000000000002
plugins:
  - name: rate-limiting
    consumer_group: 6f1c0f5e-0000-4000-8000-000000000002
    config: {month: 1000}
