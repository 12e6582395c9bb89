-- Adds what a node has done by itself since its last call: its counts, its late costs, and a ban.

local function add(check, now)
  local counters = check.counters
  local charged = check.may_be_charged and require('receipts')(check, now)
  for i = 1, #counters do
    local counter = counters[i]
    local delta = counter.delta
    if charged then
      delta.earlier, delta.latest = delta.earlier - charged[i].earlier, delta.latest - charged[i].latest
    end
    if delta then
      if delta.earlier ~= 0 then
        counter.algorithm.charge(counter, delta.earlier_at, delta.earlier, now)
      end
      if delta.latest ~= 0 then
        counter.algorithm.charge(counter, delta.latest_at, delta.latest, now)
      end
      check.changed = true
    end
  end
  if check.own_ban > now then
    require('ban').adopt(check, now)
  end
  if check.ban_if_spent then
    require('ban').start_if_spent(check, now)
  end
end

return { add = add }
