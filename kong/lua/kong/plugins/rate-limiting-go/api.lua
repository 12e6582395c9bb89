-- GET /rate-limiting-go, on Kong's Admin API: how this node's plugin servers stand, for ratelimitctl doctor.
-- The rest of the answer is a part of Kong's own GET /, which a data plane does not have.

local launcher = require "kong.plugins.rate-limiting-go.launcher"
local system = require "kong.plugins.rate-limiting-go.system"

local function describe_node()
  local plugins = {}
  for _, name in ipairs({ "rate-limiting-go", "rate-limiting-go-preauth", "backpressure-go" }) do
    local handler = package.loaded["kong.plugins." .. name .. ".handler"]
    plugins[name] = handler and { version = handler.VERSION }
  end
  local servers = launcher.describe()
  for _, server in pairs(servers) do
    server.listening = system.listens(server.socket) and true or false
  end
  return kong.response.exit(200, {
    servers = servers,
    version = kong.version,
    hostname = kong.node.get_hostname(),
    configuration = { role = kong.configuration.role },
    pids = { workers = { ngx.worker.pid() } },
    plugins = { available_on_server = plugins },
  })
end

return { ["/rate-limiting-go"] = { GET = describe_node } }
