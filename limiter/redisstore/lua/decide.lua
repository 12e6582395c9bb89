-- Decides requests and takes in flushes, many in one run. It mirrors package counter, in integers below 2^53. Times
-- are Unix milliseconds.
--
-- A message is one request or one flush. It has a check for each of its keys, and a check has a counter for each of
-- its windows. Most messages are plain: one key, with sliding or fixed windows and nothing else. plain.lua answers
-- those, and is the place to start reading. general.lua answers any message.

local function read_settings(text)
  local is_plain = text:byte(1) == 1
  if is_plain then
    return require('plain')(text)
  end
  return require('general')(text)
end

return require('batch')(read_settings)
