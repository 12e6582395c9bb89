-- A Kong plugin handler that sends a request's facts to the plugin server and carries out its verdict.
-- It holds no counter and no algorithm. The one thing that it decides is what happens without a server.

local Body = require "kong.plugins.rate-limiting-go.body"
local facts = require "kong.plugins.rate-limiting-go.facts"
local launcher = require "kong.plugins.rate-limiting-go.launcher"
local Link = require "kong.plugins.rate-limiting-go.link"

local ngx, kong = ngx, kong

local VERSION = launcher.VERSION .. "+bridge"
local NONE = {}

local links = {} -- by the server's name

local function link_to(server)
  if not links[server] then
    links[server] = Link.new(server, launcher.server(server))
  end
  return links[server]
end

-- Returns the server's verdict, or nothing if the server is unavailable.
local function ask(link, conf, ctx)
  local more = NONE -- the rare facts that the server has asked for, as names and values
  while true do
    local connection = link:get()
    local instance = connection and connection:instance(conf)
    if not instance then
      return
    end
    -- Nothing yields until the message is queued, so the instance's requests can share one table for it.
    local message = facts.fill(instance.message, instance.needs, ctx)
    if more ~= NONE then
      message = table.move(more, 1, #more, #message + 1, { unpack(message) })
    end

    local answer = connection:ask(message)
    if not answer or not (answer.needs or answer.more) then
      if answer and answer.ticket then
        answer.connection, answer.reply_needs = connection, instance.reply_needs
      end
      return answer
    elseif answer.needs then
      instance.needs, instance.reply_needs = facts.compile(answer.needs), facts.compile(answer.reply_needs)
      instance.message = facts.message(instance.needs, "decide", 0, instance.slot)
    else
      local needs = facts.compile(answer.more)
      more = facts.fill(facts.message(needs, unpack(more)), needs, ctx)
    end
  end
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
    verdict.status, verdict.message, verdict.headers = 503, message, { "Retry-After", "2" }
  end
  link:count(verdict.status and "refused" or "passed")
  return verdict
end

local function carry_out(verdict)
  if verdict.withhold then
    for _, name in ipairs(verdict.withhold) do -- nginx reads - and _ alike, but removes only one spelling
      for _, spelling in ipairs({ name, (name:gsub("_", "-")), (name:gsub("-", "_")) }) do
        kong.service.request.clear_header(spelling)
      end
    end
  end
  if verdict.audit then
    kong.log.set_serialize_value(verdict.audit_key, verdict.audit)
  end
  if verdict.status then
    local headers = verdict.content_type and { ["Content-Type"] = verdict.content_type }
    if verdict.message then
      return kong.response.error(verdict.status, verdict.message, headers)
    end
    return kong.response.exit(verdict.status, verdict.body, headers)
  end
end

-- Returns the message that hands a verdict's ticket back, with the facts about the reply as they stand.
local function report_of(verdict, ctx)
  local needs = verdict.reply_needs
  return facts.fill(facts.message(needs, "finish", verdict.id, 0, verdict.ticket), needs, ctx)
end

local function finish(link, conf, verdict, report)
  verdict.ticket = nil
  verdict.connection:release(verdict.id)
  link:tell(report, conf, verdict.connection)
end

-- Removes a limit's cost header, so that the client never sees it, even while there is no server.
local function hide_cost(limit, plugin, ctx)
  local name = limit.on_reply and limit.on_reply.cost_header
  if name then
    if plugin.preauth then -- rate-limiting-go runs later, and may charge by the same header
      facts.keep_reply_header(ctx, name)
    end
    ngx.header[name] = nil
  end
end

local bridge = {}

-- Returns a plugin's handler. plugin.server names its server, plugin.priority is its place among Kong's
-- plugins, and plugin.unavailable is the message of the 503 that it sends while the server is unavailable.
-- plugin.preauth is true for rate-limiting-go-preauth.
function bridge.handler(plugin)
  local handler = { PRIORITY = plugin.priority, VERSION = VERSION }
  local key = "rate_limiting_go_" .. plugin.priority -- the request's verdict in ngx.ctx

  local server = launcher.server(plugin.server)

  local function start()
    if server:start() then
      link_to(plugin.server):connect(0)
    end
  end

  function handler.configure(_, configs)
    if configs then
      start()
    end
  end

  -- Kong cuts "+bridge" off the version as it loads the plugin, and ratelimitctl doctor looks for it.
  function handler.init_worker()
    handler.VERSION = VERSION
    if plugin.server == "rate-limiting-go" then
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
      finish(link_to(plugin.server), conf, verdict, report_of(verdict, ctx))
    elseif verdict.ticket and verdict.due == "body" then
      verdict.copy = Body.new(verdict, report_of(verdict, ctx))
    end
    hide_cost(conf, plugin, ctx)
    for i = 1, #(conf.rules or NONE) do
      hide_cost(conf.rules[i], plugin, ctx)
    end
    local headers = verdict.headers or NONE
    for i = 1, #headers, 2 do -- they replace any of the same name from the upstream
      ngx.header[headers[i]] = headers[i + 1]
    end
  end

  function handler.body_filter()
    local verdict = ngx.ctx[key]
    if verdict and verdict.copy then
      verdict.copy:add()
    end
  end

  function handler.log(_, conf)
    local ctx = ngx.ctx
    local verdict = ctx[key]
    if verdict and verdict.ticket then
      finish(link_to(plugin.server), conf, verdict, verdict.copy and verdict.copy:close() or report_of(verdict, ctx))
    end
  end

  return handler
end

return bridge
