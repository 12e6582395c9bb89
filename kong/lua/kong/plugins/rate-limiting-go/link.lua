-- Keeps a Kong worker connected to one plugin server, and says in Kong's log when it cannot.
--
-- There are two connections, which come and go together. Calls with a body take one, so that the calls on
-- the other never wait behind them.

local semaphore = require "ngx.semaphore"
local Connection = require "kong.plugins.rate-limiting-go.connection"
local Missed = require "kong.plugins.rate-limiting-go.missed"
local Reports = require "kong.plugins.rate-limiting-go.reports"
local system = require "kong.plugins.rate-limiting-go.system"

local timer_at = _G.native_timer_at or ngx.timer.at -- Kong's own timers are pooled, and meant for short jobs

-- These are in seconds.
local RETRY = 0.05 -- between tries to connect
local RESTART_WAIT = 1 -- that requests wait for a server that has gone, enough for it to restart
local EXIT_WAIT = 10 -- that an exiting worker waits for a server to take its last reports
local LONGEST_WAIT = 30 -- that a request waits for the timer that connects

local RESTARTING = { closed = true, ["connection reset by peer"] = true, ["cannot write"] = true }

local Link = {}
Link.__index = Link

-- server is the launcher's.
function Link.new(name, server)
  local self = setmetatable({
    name = name,
    server = server,
    missed = Missed.new(name),
    waiters = semaphore.new(), -- the requests that wait for a connection
    plain = false, -- the connection for calls without a body
    bodies = false, -- the other
    connecting = false,
    given_up = false, -- requests wait for no connection
    down = false, -- why the server is unavailable, once that has been logged
  }, Link)
  self.reports = Reports.new(self)
  return self
end

function Link:log(level, ...)
  ngx.log(level, "[", self.name, "] the plugin server on ", self.server.socket, " ", ...)
end

-- Logs the start of an outage. During one, it logs only that a server of another release has answered.
function Link:fail(reason, mismatch)
  local is_news = not self.down or mismatch and reason ~= self.down
  if is_news and not self.server.problem then -- of which the launcher has told
    self:log(ngx.ERR, "is unavailable: ", reason)
    self.down = reason
  end
end

function Link:wake()
  if self.waiters:count() < 0 then
    self.waiters:post(-self.waiters:count())
  end
end

-- Returns the connection for a call, in any phase, or false if there is none just now.
function Link:connection_for(call)
  if call.body then
    return self.bodies
  end
  return self.plain
end

-- Reports whether there is a connection. The first requests of an outage wait for one.
function Link:await()
  while not self.plain do -- a new connection may be retired before this request gets its turn
    self:connect()
    if self.given_up or not self.waiters:wait(LONGEST_WAIT) then
      return false
    end
  end
  return true
end

-- Stops making calls on a connection and its twin, and looks for others. Requests wait for those if the
-- server may be restarting, but not if it is frozen or broken.
function Link:retire(connection, err)
  if connection ~= self.plain and connection ~= self.bodies then
    return
  end
  self.plain.leaving = true
  self.bodies.leaving = true
  self.plain = false
  self.bodies = false
  self.given_up = err and not RESTARTING[err]
  if err then
    self:fail(err)
    self.server:revive()
  end
  if not ngx.worker.exiting() or self.reports:are_due() then
    self:connect(err)
  end
end

-- An exiting worker stays connected for as long as it has a ticket, or may get one. If it hung up, the server
-- would take it for dead.
function Link:heartbeat(connection)
  if connection ~= self.plain then
    return
  end
  self.missed:report(connection)
  if ngx.worker.exiting() and self.plain:is_idle() and self.bodies:is_idle() and not self.reports:are_due() then
    self:retire(connection)
  end
end

-- Returns two new connections. Otherwise it returns nil, the reason, and true if the server is the wrong one.
function Link:open()
  local listens, err = system.listens(self.server.socket)
  if not listens then
    return nil, err
  end
  local plain, bodies, mismatch
  plain, err, mismatch = Connection.open(self.name, self.server.socket)
  if not plain then
    return nil, err, mismatch
  end
  bodies, err, mismatch = Connection.open(self.name, self.server.socket)
  if not bodies then
    plain.socket:close()
    return nil, err, mismatch
  end
  return { plain = plain, bodies = bodies }
end

-- Tells the server which tickets this worker holds, so that it misses them if the worker dies.
function Link:say_hello()
  self.plain:send({ "hello", 0, 0, self.reports:serials() })
end

-- Serves two new connections until they have ended.
function Link:serve(plain, bodies)
  self.plain = plain
  self.bodies = bodies
  self.given_up = false
  if self.down then
    self:log(ngx.NOTICE, "is available again. ", self.missed:describe())
    self.down = false
  end
  self:say_hello()
  self.missed:report(plain)
  self.reports:catch_up()
  self:wake()

  local twin = ngx.thread.spawn(bodies.run, bodies, self)
  plain:run(self)
  ngx.thread.wait(twin)
  if self.plain and self.reports:any() then -- these connections' last answers came after the next ones' hello
    self:say_hello()
  end
end

-- Tries until it has two new connections. It returns nothing if the worker is exiting and can wait no longer.
function Link:open_patiently()
  local began, exit_by = ngx.now(), nil
  while true do
    local pair, err, mismatch = self:open()
    if pair then
      return pair
    end
    self.server:revive()
    local is_late = err == "timeout" or ngx.now() >= began + RESTART_WAIT
    if is_late and not self.server:starting() then
      self.given_up = true
      self:fail(err, mismatch)
      self:wake()
    end

    if ngx.worker.exiting() and self.waiters:count() >= 0 then
      exit_by = self.reports:are_waiting() and (exit_by or ngx.now() + EXIT_WAIT)
      if not self.reports:are_due() or exit_by and ngx.now() >= exit_by then
        return
      end
    end
    ngx.sleep(RETRY)
  end
end

-- Runs in a timer.
local function keep_connected(_, self, pause)
  if pause then
    ngx.sleep(RETRY)
  end
  local pair = self:open_patiently()
  self.connecting = false
  if pair then
    return self:serve(pair.plain, pair.bodies)
  end

  self.reports:drop_waiting()
  if self.missed:any() then
    self:log(ngx.WARN, "was still unavailable when a worker exited. ", self.missed:describe())
    self.missed:bequeath()
  end
end

-- Starts connecting, in any phase, unless there is no need. An exiting worker may set no timer with a
-- delay, so it is the timer that pauses.
function Link:connect(pause)
  if not self.plain and not self.connecting then
    self.connecting = timer_at(0, keep_connected, self, pause) and true or false
  end
end

return Link
