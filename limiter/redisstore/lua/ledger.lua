-- A calendar counter's ledger.

local function nothing() end

return {
  open = nothing, -- (check, counter, now): the counter has been read, and has yet to advance
  close = nothing, -- (counter, start, finish): its period is about to give way to that one
  restore = nothing, -- (check, counter, now): it has advanced
  late = nothing, -- (counter, at, units): its previous period has been charged
  save = function() return 0 end, -- (check, counter, now): returns until when the key must be kept
  report = function() return '' end, -- (counter): returns its part of the reply
}
