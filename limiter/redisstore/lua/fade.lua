-- Returns how many of the previous window's units a sliding window still counts, when so much of its size is left.
-- That is their share, without the unit that is just fading.
return function(units, left, size)
  local product = units * left - 1
  if product < 2 ^ 52 then
    return (product - product % size) / size
  end
  local whole, rest = require('exact').mul_div(units, left, size)
  return rest > 0 and whole or whole - 1
end
