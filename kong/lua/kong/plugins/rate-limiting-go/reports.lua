-- Hands tickets back, each with the report of how its request ended. A report is kept until a server has
-- answered it, so it outlives a restart. Until the next report acknowledges that answer, the server and Redis
-- remember the ticket's serial number. So a report that is sent again is not charged again.

local buffer = require "string.buffer"

-- A report that would take a worker past either of these is dropped and counted.
local MAX_REPORTS = 10000
local MAX_BYTES = 128 * 1048576

local MAX_TRIES = 5 -- so a report that brings a server down does not bring down every one
local COLLECT_INTERVAL = 5 -- seconds
local TICKET, SERIAL_SIZE = 4, 8 -- where a message has its ticket, which starts with its serial number

local Reports = {}
Reports.__index = Reports

function Reports.new(link)
  return setmetatable({
    link = link,
    out = setmetatable({}, { __mode = "k" }), -- the verdicts whose requests have yet to end
    waiting = {}, -- the reports that wait for a connection
    answered = buffer.new(), -- the serial numbers that the next report acknowledges
    count = 0, -- of the reports that are unanswered, waiting or not
    bytes = 0, -- of their bodies
    collect_at = 0,
  }, Reports)
end

-- Notes that a verdict's ticket is out.
function Reports:expect(verdict)
  self.out[verdict] = true
end

-- Returns the serial numbers of the tickets that are out, one after the other.
function Reports:serials()
  local serials = buffer.new()
  for verdict in pairs(self.out) do
    serials:put(verdict.ticket:sub(1, SERIAL_SIZE))
  end
  return serials:get()
end

-- Reports whether a ticket is still to be settled.
function Reports:any()
  return self.count > 0 or next(self.out) ~= nil
end

-- The same for an exiting worker. If another plugin fails in the log phase, ours never runs. Collecting
-- garbage forgets such a request, which would otherwise keep the worker for ever.
function Reports:are_due()
  if self.count == 0 and next(self.out) and self.collect_at <= ngx.now() then
    self.collect_at = ngx.now() + COLLECT_INTERVAL
    collectgarbage()
  end
  return self:any()
end

function Reports:are_waiting()
  return #self.waiting > 0
end

function Reports:forget(report)
  self.count = self.count - 1
  self.bytes = self.bytes - report.size
end

function Reports:drop(report)
  self:forget(report)
  self.link.missed:count("replies")
end

function Reports:deliver(report)
  local connection = self.link:connection_for(report)
  if connection then
    local message, n = report.message, report.length
    message[n + 1], message[n + 2] = "answered", self.answered:get()
    message[n + 3], message[n + 4] = "first_sent", report.tries > 0 and math.floor(report.sent_at * 1000)
    if report.tries == 0 then
      report.sent_at = ngx.now()
    end
    connection:call(report)
  else
    self.waiting[#self.waiting + 1] = report
    self.link:connect()
  end
end

local function on_answer(report, answer)
  local self = report.reports
  if not answer then
    report.tries = report.tries + 1
  end
  if answer and not answer.again then
    if report.tries == 0 then -- or else another server may still have it in hand
      self.answered:put(report.message[TICKET]:sub(1, SERIAL_SIZE))
    end
    self:forget(report)
  elseif report.tries < MAX_TRIES then
    self:deliver(report)
  else
    self:drop(report)
  end
end

-- Sends a verdict's "finish" message, in any phase. body is what was kept of the reply's, if that was wanted.
function Reports:send(verdict, message, body)
  self.out[verdict] = nil
  local report = {
    instance = verdict.instance,
    message = message,
    body = body,
    on_answer = on_answer,
    reports = self,
    size = body and body.size or 0,
    length = #message, -- without the facts that each delivery adds
    sent_at = 0, -- for the first time
    tries = 0,
    bytes = 0,
  }
  self.count = self.count + 1
  self.bytes = self.bytes + report.size
  if self.count <= MAX_REPORTS and self.bytes <= MAX_BYTES then
    self:deliver(report)
  else
    self:drop(report)
  end
end

-- Sends the reports that have waited, now that there is a connection.
function Reports:catch_up()
  local waiting = self.waiting
  self.waiting = {}
  for _, report in ipairs(waiting) do
    self:deliver(report)
  end
end

function Reports:drop_waiting()
  for _, report in ipairs(self.waiting) do
    self:drop(report)
  end
  self.waiting = {}
end

return Reports
