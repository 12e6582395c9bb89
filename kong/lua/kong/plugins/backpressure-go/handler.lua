local bridge = require "kong.plugins.rate-limiting-go.bridge"

-- After the rate limiters, so that their refusals take no permit.
return bridge.handler({
  server = "backpressure-go", priority = 890, on_demand = true, unavailable = "Backpressure is unavailable",
})
