-- The same on Kong's Status API, which is all that a data plane has. Kong changes the table that it is given.
local on_admin_api = require "kong.plugins.rate-limiting-go.api"

return { ["/rate-limiting-go"] = { GET = on_admin_api["/rate-limiting-go"].GET } }
