-- As much of Kong as the bridge uses, for plain nginx. It runs one plugin, with a config for each path.
-- A config under "preauth:PATH" runs rate-limiting-go-preauth before that plugin.

local cjson = require "cjson"

local function answer(status, body, headers)
  ngx.ctx.exited, ngx.status = true, status
  for name, value in pairs(headers or {}) do
    ngx.header[name] = value
  end
  ngx.print(body or "")
  return ngx.exit(status)
end

local configuration = {}

_G.kong = {
  version = os.getenv("KONG_VERSION") or "3.9.3",
  configuration = configuration,
  ctx = { shared = {} },
  log = { set_serialize_value = function(key, value) ngx.header["Audit"] = cjson.encode({ [key] = value }) end },
  service = { request = { clear_header = ngx.req.clear_header } },
  request = {
    get_path = function() return ngx.var.uri end,
    get_headers = ngx.req.get_headers,
    get_raw_body = function()
      ngx.req.read_body()
      return ngx.req.get_body_data() or ""
    end,
  },
  response = {
    exit = answer,
    error = function(status, message, headers) return answer(status, ('{"message":"%s"}'):format(message), headers) end,
    get_source = function() return ngx.ctx.exited and "exit" or "service" end,
  },
}

local gateway = {}
local preauth, handler, configs

function gateway.init(prefix, plugin)
  configuration.prefix = prefix
  configuration.pluginserver_names = { "rate-limiting-go", "backpressure-go" }
  preauth = require "kong.plugins.rate-limiting-go-preauth.handler"
  local file = assert(io.open(prefix .. "/configs.json"))
  configs = cjson.decode(file:read("*a"))
  file:close()
  handler = require("kong.plugins." .. plugin .. ".handler")
end

-- Runs a phase. The header Consumer stands in for authentication.
function gateway.run(phase)
  local ctx = ngx.ctx
  if phase == "access" then
    local name = ngx.var.http_consumer
    ctx.authenticated_consumer = name and { id = tonumber(name) or name, username = name, tags = { "group:" .. name } }
    if ngx.var.http_stall then -- as a burst of requests or a large config would
      local finish = os.time() + 3
      repeat until os.time() >= finish
      ngx.update_time()
    end
    ctx.conf, ctx.preauth_conf = configs[ngx.var.uri], configs["preauth:" .. ngx.var.uri]
    if ngx.var.http_rotate then -- Kong puts a vault's new value into the same table
      ctx.conf.bypass.header_value = ngx.var.http_rotate
    end
  elseif phase == "header_filter" then
    ngx.header["Worker"] = ngx.worker.pid()
  elseif phase == "log" then
    ctx.KONG_WAITING_TIME = ngx.var.upstream_addr and 1
  end
  if ctx.preauth_conf then
    preauth[phase](preauth, ctx.preauth_conf)
  end
  if ctx.conf and handler[phase] then
    return handler[phase](handler, ctx.conf)
  end
end

return gateway
