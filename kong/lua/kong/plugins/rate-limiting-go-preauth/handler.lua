local bridge = require "kong.plugins.rate-limiting-go.bridge"

-- After cors, so that a browser can read a refusal, and before session and all authentication.
return bridge.handler({ server = "rate-limiting-go", priority = 1950, unavailable = "Rate limiting is unavailable" })
