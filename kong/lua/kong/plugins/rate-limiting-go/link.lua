-- Keeps a Kong worker connected to one plugin server, and says in Kong's log when it cannot.

local semaphore = require "ngx.semaphore"
local Connection = require "kong.plugins.rate-limiting-go.connection"
local system = require "kong.plugins.rate-limiting-go.system"

local timer_at = _G.native_timer_at or ngx.timer.at -- Kong's own timers are pooled, and meant for short jobs

local RESTART_WAIT = 1 -- seconds that requests wait for a server that has gone, enough for it to restart
local MAX_BACKLOG = 10000 -- messages kept for a server that has gone or is behind
local RESTARTING = { closed = true, ["connection reset by peer"] = true, ["cannot write"] = true }
local RETRY = 0.05 -- seconds between tries

local Link = {}
Link.__index = Link

function Link.new(name, server)
  local link = { name = name, server = server, path = server.socket,
    waiters = semaphore.new(), backlog = {}, passed = 0, refused = 0 }
  return setmetatable(link, Link)
end

-- Wakes the requests that are waiting for a connection.
function Link:wake()
  if self.waiters:count() < 0 then
    self.waiters:post(-self.waiters:count())
  end
end

function Link:log(level, ...)
  ngx.log(level, "[", self.name, "] the plugin server on ", self.path, " ", ...)
end

function Link:tally()
  return "Unchecked meanwhile, this worker passed " .. self.passed .. " requests and refused " .. self.refused
end

-- Stops sending requests on the connection, and looks for another. They wait for that if the server may
-- be restarting, but not if it is frozen or broken.
function Link:retire(connection, err)
  if self.connection ~= connection then
    return
  end
  self.connection, self.failing_since = nil, nil
  self.given_up = err and not RESTARTING[err]
  if err then
    self:fail(err)
    self.server:revive()
  end
  if not ngx.worker.exiting() then
    self:connect(err and RETRY or 0)
  end
end

-- Sends what had to be kept while there was no connection, or while its queue was full.
function Link:catch_up()
  local backlog = self.backlog
  self.backlog = {}
  for _, kept in ipairs(backlog) do
    self:tell(kept.message, kept.conf, kept.began_on)
  end
  self:report_unchecked()
end

function Link:serve(connection)
  self.connection, self.connecting = connection, false
  if self.down then
    self:log(ngx.NOTICE, "is available again. ", self:tally())
    self.down = nil
  end
  self:catch_up()
  self:wake()
  connection:run(function(err) self:retire(connection, err) end, function() self:catch_up() end)
end

-- Logs the start of an outage. During one, it logs only that a server of another release has answered.
function Link:fail(reason, mismatch)
  if not self.down or mismatch and reason ~= self.down then
    self:log(ngx.ERR, "is unavailable: ", reason)
    self.down = reason
  end
end

-- Runs in a timer. It connects and serves the connection, or else sets the timer for the next try.
local function try(_, self)
  local ok, err = system.listens(self.path)
  local connection, mismatch
  if ok then
    connection, err, mismatch = Connection.open(self.name, self.path)
  end
  if connection then
    return self:serve(connection)
  end
  self.connecting, self.failing_since = false, self.failing_since or ngx.now()
  self.server:revive()
  if not self.server:starting() and (err == "timeout" or ngx.now() >= self.failing_since + RESTART_WAIT) then
    self.given_up = true
    self:fail(err, mismatch)
    self:wake()
  end
  if not ngx.worker.exiting() then
    self:connect(RETRY)
  elseif self.waiters:count() < 0 then -- an exiting worker may start only timers without a delay
    ngx.sleep(RETRY)
    self:connect(0)
  elseif self.passed + self.refused > 0 then
    self:log(ngx.WARN, "was still unavailable when a worker exited. ", self:tally())
    self.passed, self.refused = 0, 0
  end
end

function Link:connect(delay)
  self.connecting = self.connecting or not self.connection and timer_at(delay, try, self)
end

-- Returns the connection, or nothing if the server is unavailable. Only the first requests wait for it.
function Link:get()
  for _ = 1, 4 do -- a new connection may be retired before this request gets its turn
    while self.connection and self.connection:is_full() do -- as after a burst of long bodies
      ngx.sleep(0.001)
    end
    if self.connection then
      break
    end
    self:connect(0)
    if self.given_up or not self.waiters:wait(10 * RESTART_WAIT) then
      break
    end
  end
  return self.connection
end

-- Sends a message about a request that began on the given connection. If there is no server just now,
-- or no room in its queue, the message waits in the backlog.
function Link:tell(message, conf, began_on)
  local connection = self.connection
  local instance = connection and connection:instance(conf)
  message[2], message[3] = connection == began_on and message[2] or 0, instance and instance.slot
  if not (instance and connection:send(message)) and #self.backlog < MAX_BACKLOG then
    self.backlog[#self.backlog + 1] = { message = message, conf = conf, began_on = began_on }
  end
end

-- Tells the server about the requests that it has not seen, if it is there.
function Link:report_unchecked()
  local connection = self.connection
  if self.passed + self.refused > 0 and connection and connection:send({ "unchecked", self.passed, self.refused }) then
    self.passed, self.refused = 0, 0
  end
end

-- Counts a request that the server has not seen, as "passed" or "refused".
function Link:count(outcome)
  self[outcome] = self[outcome] + 1
  self:report_unchecked()
end

return Link
