-- Runs a plugin's server, unless kong.conf names it in pluginserver_names.
--
-- This file only picks the moment. The work is done by the server's own binary, whose commands prepare,
-- launch and flush are described in the Go package plugin/launcher.

local protocol = require "kong.plugins.rate-limiting-go.protocol"

local launcher = { VERSION = "0.3.0" }

local timer_at = _G.native_timer_at or ngx.timer.at -- Kong's own timers are pooled, and meant for short jobs

local LAUNCH_TIME = 20 -- seconds after which a launch is given up
local LEASE_TIME = 2 -- seconds for which a launch keeps others off, unless its worker lives to renew that
local FREE_LAUNCHES = 4 -- so many launches in a row come without a pause
local FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8 -- seconds; the pause doubles with each further launch
local HEALTHY_AFTER = 5 -- seconds that a server must live to end a row of launches
local LEVELS = { notice = ngx.NOTICE, warn = ngx.WARN }

-- Returns where the named server's binary was installed, which is known from where this file was.
local function binary_of(name)
  local lua_root = debug.getinfo(1, "S").source:match("^@(.*)/kong/plugins/[^/]+/launcher%.lua$") or "."
  local rock_tree = lua_root:match("^(.*)/share/lua/5%.1$")
  if rock_tree then
    return rock_tree .. "/lib/lua/5.1/rate-limiting-go/" .. name
  end
  return (lua_root:match("^(.*)/[^/]*$") or lua_root .. "/..") .. "/" .. name
end

-- Returns the user that nginx gives its workers if root has started it.
local function workers_user()
  for _, directive in ipairs(kong.configuration.nginx_main_directives) do
    if directive.name == "user" then
      return directive.value:match("%S+")
    end
  end
  return "nobody"
end

-- Runs a command and returns all that it printed. It blocks, so it is for phases that serve no request.
local function run_blocking(command)
  local quoted = {}
  for i, word in ipairs(command) do
    quoted[i] = "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  local output, err = io.popen("exec 2>&1 " .. table.concat(quoted, " "))
  if not output then
    return err
  end
  local text = output:read("*a")
  output:close()
  return text or ""
end

-- Runs a command in a timer, while the worker goes on serving, and returns all that it printed.
local function run(command, environment)
  -- A shell prints why it cannot run a program. nginx would only log that, at every try. What the shell
  -- says before that, as about a working directory that has gone, is no failure and is not read.
  local by_shell = { "/bin/sh", "-c", 'exec 2>&1 "$@"', "the workers cannot run the server", unpack(command) }
  local process, err = require("ngx.pipe").spawn(by_shell, { environ = environment })
  if not process then
    return "cannot run " .. command[1] .. ": " .. err
  end
  process:set_timeouts(nil, LAUNCH_TIME * 1000, nil, LAUNCH_TIME * 1000)
  local text
  text, err = process:stdout_read_all()
  if err == "timeout" then
    process:kill(9)
    text = command[1] .. " did not finish in " .. LAUNCH_TIME .. " s"
  end
  process:wait()
  return text or ""
end

-- A server that something else runs, or that this node has no use for.
local External = {}
External.__index = External

function External.start() return false end
function External.revive() end
function External.starting() return false end

function External:describe()
  return { socket = self.socket, launched = false }
end

-- A server that this node runs. The workers agree through these entries of a shared dictionary:
--
--   load        the load of Kong's configuration whose workers have the server in their care
--   first:LOAD  there for a moment once a worker of that load has started, so that no other acts beside it
--   launching   there while a worker launches
--   pause       there while no worker may launch
--   launches    how many launches have come in a row
--   failure     why the latest launch failed
local Server = {}
Server.__index = Server

function Server:key(entry)
  return self.dir .. ":" .. entry
end

function Server:log(level, ...)
  ngx.log(level, "[", self.name, "] ", ...)
end

-- Copies a command's output to Kong's log. A line without a level says why the command failed, and is returned.
function Server:relay(output, known_failure)
  for line in output:gmatch("[^\n]+") do
    local level, text = line:match("^(%l+) (.*)")
    if LEVELS[level] then
      self:log(LEVELS[level], text)
    else
      local own_name = self.name .. ": "
      local failure = line:sub(1, #own_name) == own_name and line:sub(#own_name + 1) or line
      if failure ~= known_failure then
        self:log(ngx.ERR, failure)
      end
      return failure
    end
  end
end

-- Runs in the master. It returns what is wrong with the installation, if anything is.
function Server:prepare()
  local binary, err = io.open(self.binary)
  if not binary then
    return "the server's binary is missing (" .. err .. ")"
  end
  binary:close()

  local wanted = self.name .. " " .. launcher.VERSION
  local output = run_blocking({ self.binary, "prepare", self.dir, workers_user(), wanted })
  local variables = output:match("^ready%z(.*)")
  if not variables then
    local reason = output:match("[^\n]*"):sub(1, 300)
    return reason:match("cannot write to the directory.*") or reason:match("^[%w-]+: (.* the bridge needs .*)")
      or self.binary .. " is not " .. wanted .. " for this machine (" .. reason .. ")"
  end
  for variable in variables:gmatch("[^%z]+") do
    self.environment[#self.environment + 1] = variable
  end
end

-- Keeps the workers from launching for a while, and for longer with each launch in a row.
function Server:back_off()
  local launches = self.shared:incr(self:key("launches"), 1, 0) or 1
  local pause = launches < FREE_LAUNCHES and 0 or math.min(FIRST_PAUSE * 2 ^ (launches - FREE_LAUNCHES), LONGEST_PAUSE)
  self.shared:expire(self:key("launches"), pause + HEALTHY_AFTER)
  if pause > 0 then
    self.shared:set(self:key("pause"), true, pause)
  end
end

local function renew_lease(self)
  while true do
    self.shared:set(self:key("launching"), true, LEASE_TIME)
    ngx.sleep(LEASE_TIME / 4)
  end
end

-- Runs in a timer. mode is "upgrade" to replace a server of another binary too, and otherwise "revive".
local function launch(_, self, mode)
  local renewing = ngx.thread.spawn(renew_lease, self)
  local output = run({ self.binary, "launch", self.dir, mode }, self.environment)
  ngx.thread.kill(renewing)
  if output == "" then -- the server was there after all
    self.shared:set(self:key("pause"), true, FIRST_PAUSE)
  else
    self:back_off()
  end
  self.shared:set(self:key("failure"), self:relay(output, self.shared:get(self:key("failure"))))
  self.shared:delete(self:key("launching"))
end

-- Reports whether this worker is the first of its load to ask, even if others ask at the same moment.
function Server:is_first()
  local is_alone = self.shared:add(self:key("first:" .. self.load), true, LEASE_TIME)
  return is_alone and self.shared:get(self:key("load")) ~= self.load
end

-- Starts the server, or replaces one of another binary. Of the workers of one load, the first does that.
function Server:start()
  if self.started or require("ngx.process").type() ~= "worker" then
    return self.started or false
  end
  self.started = true
  if ngx.worker.exiting() or not self:is_first() then
    return true
  end
  self.shared:set(self:key("load"), self.load)
  self.shared:delete(self:key("launches"))
  self.shared:delete(self:key("failure"))
  self.shared:delete(self:key("pause"))
  if self.problem then
    self:log(ngx.ERR, "cannot start the server: ", self.problem, ". Put that right, and reload Kong")
  else
    self.shared:set(self:key("launching"), true, LEASE_TIME)
    timer_at(0, launch, self, "upgrade")
  end
  return true
end

-- Starts the server if it has died, and replaces it if it is frozen.
function Server:revive()
  if self.problem or self.shared:get(self:key("pause")) then
    return
  end
  if self.shared:add(self:key("launching"), true, LEASE_TIME) then
    timer_at(0, launch, self, "revive")
  end
end

-- Reports whether a server is about to listen. After a failed launch, the next is not worth waiting for.
function Server:starting()
  return self.shared:get(self:key("launching")) and not self.shared:get(self:key("failure")) or false
end

-- Reports whether the workers of a later load have the server in their care.
function Server:is_handed_on()
  local load = self.shared:get(self:key("load"))
  return load ~= nil and load ~= self.load
end

-- Runs as a worker exits. In a container, nothing outlives the master, and the master waits only for its
-- workers. So a worker waits for the server's flush, unless the workers of a later load have taken over.
function Server:flush()
  if not self.started or self.problem or self:is_handed_on() then
    return
  end
  self.shared:delete(self:key("load")) -- so that any worker of an earlier load that is still at work flushes too
  local output = run_blocking({ self.binary, "flush", self.dir })
  if not self:is_handed_on() then -- or it was a reload after all, and what is left will be sent as usual
    self:relay(output)
  end
end

function Server:describe()
  local variables = "\0" .. table.concat(self.environment, "\0")
  return {
    socket = self.socket,
    launched = true,
    has_redis_url = variables:find("%zRATE_LIMITING_REDIS_URL=[^%z]") ~= nil,
    wanted = self.started or false,
    problem = self.problem or self.shared:get(self:key("failure")),
  }
end

local function new_server(name)
  local dir = kong.configuration.prefix .. "/" .. name .. "." .. protocol.VERSION
  local server = setmetatable({
    name = name,
    binary = binary_of(name),
    dir = dir,
    socket = dir .. "/socket",
    environment = {},
    shared = ngx.shared.kong_locks,
    load = ngx.now(),
  }, Server)
  server.problem = server:prepare()
  -- The server ends once no process has this pipe open. "e" keeps the server itself from inheriting it.
  server.lifeline = io.open(dir .. "/lifeline", "r+e")

  -- Kong has no phase in which plugins see a worker exit.
  local exit_worker = _G.Kong.exit_worker
  _G.Kong.exit_worker = function()
    server:flush()
    return exit_worker()
  end
  return server
end

local function is_ours_to_run(name)
  local configuration = kong.configuration
  for _, named in ipairs(configuration.pluginserver_names or {}) do
    if named == name then
      return false
    end
  end
  -- Kong's command line and its stream subsystem load the handlers too.
  return ngx.get_phase() == "init" and ngx.config.subsystem == "http"
    and configuration.role ~= "control_plane" and #configuration.proxy_listeners > 0
end

local function external_server(name)
  local configuration = kong.configuration
  local socket = configuration["pluginserver_" .. name:gsub("-", "_") .. "_socket"]
  return setmetatable({ socket = socket or configuration.prefix .. "/" .. name .. ".socket" }, External)
end

local servers = {} -- by name

-- Returns the named server. Call it while the handler loads: only Kong's master still has the environment,
-- and the right to make a directory in Kong's prefix.
function launcher.server(name)
  servers[name] = servers[name] or is_ours_to_run(name) and new_server(name) or external_server(name)
  return servers[name]
end

-- Returns how each server stands, by name.
function launcher.describe()
  local all = {}
  for name, server in pairs(servers) do
    all[name] = server:describe()
  end
  return all
end

return launcher
