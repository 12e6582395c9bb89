return { name = "only-headers", fields = { { config = { type = "record", fields = {} } } } }
