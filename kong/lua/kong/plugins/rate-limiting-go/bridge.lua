-- A Kong plugin handler that sends a request's facts to the plugin server and carries out its verdict.
-- It holds no counter and no algorithm. The one thing that it decides is what happens without a server.

local ngx, kong = ngx, kong

-- Before Kong 3.6, nginx's variables hold only the first line of a repeated header, so a client could hide
-- another from verify_header. Kong 3.6.0 cannot read an HTTP/2 body that has no Content-Length.
do
  local major, minor, patch = kong.version:match("^(%d+)%.(%d+)%.(%d+)")
  if major * 1e6 + minor * 1e3 + patch < 3006001 then
    error("rate-limiting-go needs Kong 3.6.1 or later, and this is Kong " .. kong.version, 0)
  end
end

local ask = require "kong.plugins.rate-limiting-go.ask"
local facts = require "kong.plugins.rate-limiting-go.facts"
local launcher = require "kong.plugins.rate-limiting-go.launcher"
local Link = require "kong.plugins.rate-limiting-go.link"
local Reply = require "kong.plugins.rate-limiting-go.reply"
local request = require "kong.plugins.rate-limiting-go.request"
local UsageFilter = require "kong.plugins.rate-limiting-go.usage_filter"

local VERSION = launcher.VERSION .. "+bridge"
local NONE = {}

local links = {} -- by the server's name; each worker makes its own

local function link_to(name)
  links[name] = links[name] or Link.new(name, launcher.server(name))
  return links[name]
end

-- Reports whether a request must not pass unless the server has seen it.
local function is_strict(conf)
  local strict = conf.fault_tolerant == false or conf.on_missing_identifier == "reject" or conf.verify_header
  for _, rule in ipairs(conf.rules or NONE) do
    strict = strict or rule.verify_header and not rule.dry_run
  end
  return strict and not conf.dry_run
end

local function verdict_without_server(link, conf, message)
  local verdict = { withhold = { conf.bypass and conf.bypass.header_name } }
  if is_strict(conf) then
    verdict.status = 503
    verdict.message = message
    verdict.headers = { "Retry-After", "2" }
  end
  link.missed:count(verdict.status and "refused" or "passed")
  return verdict
end

local function refuse(verdict)
  local headers = verdict.content_type and { ["Content-Type"] = verdict.content_type }
  if verdict.message then
    return kong.response.error(verdict.status, verdict.message, headers)
  end
  return kong.response.exit(verdict.status, verdict.body, headers)
end

local function carry_out(verdict)
  for i = 1, #(verdict.withhold or NONE) do
    request.withhold(verdict.withhold[i])
  end
  if verdict.audit then
    kong.log.set_serialize_value(verdict.audit_key, verdict.audit)
  end
  if verdict.status then
    return refuse(verdict)
  end
  for i = 1, #(verdict.upstream or NONE), 2 do
    ngx.req.set_header(verdict.upstream[i], verdict.upstream[i + 1])
  end
  if verdict.splice then
    request.splice(verdict.splice_at, verdict.splice_removes, verdict.splice)
  end
end

-- Puts the message that hands a verdict's ticket back into it, with the facts about the reply as they stand.
local function describe_reply(verdict, ctx)
  local instance = verdict.instance
  verdict.reply_needs = instance.reply_needs
  verdict.report = facts.message(verdict.reply_needs, "finish", 0, instance.slot, verdict.ticket)
  facts.fill(verdict.report, verdict.reply_needs, ctx)
end

-- Readies a verdict for the reply's body. The headers are read now, since nginx may yet compress the reply.
local function expect_body(verdict, ctx)
  describe_reply(verdict, ctx)
  verdict.reply = Reply.new(ngx.header.content_encoding)
end

local function finish(link, verdict, ctx)
  local body
  if verdict.due == "body" and not verdict.reply then -- the request ended before any reply
    expect_body(verdict, ctx)
  end
  if verdict.reply then
    facts.refill(verdict.report, verdict.reply_needs, ctx, "reply_grpc_status") -- a trailer
    body = verdict.reply:close(verdict.report)
  else
    describe_reply(verdict, ctx)
  end
  verdict.ticket = nil
  link.reports:send(verdict, verdict.report, body)
end

-- Removes a limit's cost header, so that the client never sees it, even while there is no server.
local function hide_cost(limit, ctx)
  local name = limit.on_reply and limit.on_reply.cost_header
  if name then
    facts.keep_reply_header(ctx, name)
    ngx.header[name] = nil
  end
end

local function is_plain_event_stream()
  local content_type, encoding = ngx.header.content_type, ngx.header.content_encoding
  return type(content_type) == "string" and content_type:lower():find("text/event-stream", 1, true)
    and (not encoding or encoding == "identity")
end

local bridge = {}

-- Returns a plugin's handler. plugin.server names its server, plugin.priority is its place among Kong's
-- plugins, and plugin.unavailable is the message of the 503 that it sends while the server is unavailable.
-- With plugin.on_demand, the server is started only once a config uses the plugin.
function bridge.handler(plugin)
  local handler = { PRIORITY = plugin.priority, VERSION = VERSION }
  local key = "rate_limiting_go_" .. plugin.priority -- the request's verdict in ngx.ctx
  local server = launcher.server(plugin.server)

  -- A server that this node runs is connected to at once. That is how its death is noticed.
  local function start()
    if server:start() then
      link_to(plugin.server):connect()
    end
  end

  function handler.init_worker()
    handler.VERSION = VERSION -- Kong cuts "+bridge" off as it loads the plugin, and ratelimitctl doctor looks for it
    if not plugin.on_demand then
      start()
    end
  end

  function handler.configure(_, configs)
    if configs then
      start()
    end
  end

  function handler.access(_, conf)
    local ctx, link = ngx.ctx, link_to(plugin.server)
    local verdict = ask(link, conf, ctx) or verdict_without_server(link, conf, plugin.unavailable)
    ctx[key] = verdict
    return carry_out(verdict)
  end

  function handler.header_filter(_, conf)
    local ctx = ngx.ctx
    local verdict = ctx[key] or NONE
    if verdict.ticket and verdict.due == "head" then
      finish(link_to(plugin.server), verdict, ctx)
    elseif verdict.ticket and verdict.due == "body" then
      expect_body(verdict, ctx)
    end
    if verdict.hide_usage and is_plain_event_stream() then
      verdict.filter = UsageFilter.new()
      ngx.header.content_length = nil
    end

    hide_cost(conf, ctx)
    for i = 1, #(conf.rules or NONE) do
      hide_cost(conf.rules[i], ctx)
    end
    local headers = verdict.headers or NONE
    for i = 1, #headers, 2 do -- they replace any of the same name from the upstream
      ngx.header[headers[i]] = headers[i + 1]
    end
  end

  function handler.body_filter()
    local ctx = ngx.ctx
    local verdict = ctx[key] or NONE
    if not (verdict.reply or verdict.filter) then
      return
    end
    local chunk, is_last = ngx.arg[1], ngx.arg[2]
    if verdict.reply then
      verdict.reply:add(ctx.rate_limiting_go_unfiltered or chunk, is_last)
    end
    if verdict.filter then
      ctx.rate_limiting_go_unfiltered = chunk -- a limit after authentication needs the usage too
      ngx.arg[1] = verdict.filter:pass(chunk, is_last)
    end
  end

  function handler.log()
    local ctx = ngx.ctx
    local verdict = ctx[key]
    if verdict and verdict.ticket then
      finish(link_to(plugin.server), verdict, ctx)
    end
  end

  return handler
end

return bridge
