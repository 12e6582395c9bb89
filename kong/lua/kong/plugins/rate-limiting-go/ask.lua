-- Asks the server for a request's verdict, in the access phase.

local semaphore = require "ngx.semaphore"
local facts = require "kong.plugins.rate-limiting-go.facts"
local instances = require "kong.plugins.rate-limiting-go.instances"
local request = require "kong.plugins.rate-limiting-go.request"

local ngx = ngx

local HELD_AFTER = 0.05 -- seconds, after which the server is told how to see whether the client is still there
local FOREVER = 3600

local function on_answer(call, answer)
  if answer and answer.ticket then
    answer.instance = call.instance
    call.link.reports:expect(answer)
  end
  call.answer = answer
  call.answered:post()
end

local spare = {} -- finished calls, kept so that their semaphores can be reused

local function new_call(link, instance)
  local call = table.remove(spare) or { answered = semaphore.new(), on_answer = on_answer }
  call.link = link
  call.instance = instance
  return call
end

local function recycle(call)
  call.instance = false
  call.body = false
  call.answer = false
  spare[#spare + 1] = call
end

-- With lua_check_client_abort on, nginx would free a waiting request and then crash, unless the request
-- has an abort handler. With that setting off, ngx.on_abort fails, and the bridge stops calling it.
local may_abort = true
local function ignore() end

-- Makes a call and returns its answer, or nothing if the connection ends first.
local function exchange(connection, call)
  local id = connection:call(call)
  may_abort = may_abort and select(2, ngx.on_abort(ignore)) ~= "lua_check_client_abort is off"
  if not call.answered:wait(HELD_AFTER) then
    local var = ngx.var
    connection:send({
      "held", id, 0,
      var.realip_remote_addr or false, var.realip_remote_port or false,
      var.server_addr or false, var.server_port or false,
    })
    repeat until call.answered:wait(FOREVER)
  end
  return call.answer
end

-- Returns the "decide" message. more has the names of the rare facts that the server has asked for, if any.
local function message_of(instance, more, ctx)
  -- Nothing yields until the message is queued, so the instance's requests can share one table for it.
  local message = facts.fill(instance.message, instance.needs, ctx)
  if more then
    local needs = facts.compile(more)
    return facts.fill(facts.message(needs, unpack(message)), needs, ctx)
  end
  return message
end

-- Adds what the server has asked for to a call. It returns the longer list of rare facts.
local function supply(call, more, names)
  more = more or {}
  for _, name in ipairs(names) do
    if name == "body" then
      call.body = request.body()
    else
      more[#more + 1] = name
    end
  end
  return more
end

-- Returns the server's verdict, or nothing if the server is unavailable.
local function ask(link, conf, ctx)
  local instance = instances.of(conf)
  local call = new_call(link, instance)
  call.body = instance.needs_body and request.short_body() or false

  local more, answer
  repeat
    answer = nil
    if link:await() then
      call.message = message_of(instance, more, ctx)
      answer = exchange(link:connection_for(call), call)
    end
    if answer and answer.more then
      more = supply(call, more, answer.more)
    end
  until not (answer and (answer.more or answer.again))

  recycle(call)
  return answer
end

return ask
