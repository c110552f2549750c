-- Takes an author's posts out of one stretch of a hash of marks, or of a group. count.lua lists the keys.
-- KEYS: the hash, or the group's two sets. ARGV: the author, and the cursor. Returns the next cursor.

local author, cursor = ARGV[1], ARGV[2]

if #KEYS == 2 then
  redis.call('ZREM', KEYS[2], author, author .. '!')
  local next, found = unpack(redis.call('ZSCAN', KEYS[1], cursor, 'COUNT', 5000))
  for i = 1, #found, 2 do
    if found[i]:sub(1, 8) == author then redis.call('ZREM', KEYS[1], found[i]) end
  end
  return next
end

local next, found = unpack(redis.call('HSCAN', KEYS[1], cursor, 'COUNT', 5000))
for i = 1, #found, 2 do
  local value = found[i + 1]
  if value:sub(1, 1) == 'M' and value:find(author, 1, true) then
    local members = cmsgpack.unpack(value:sub(2))
    for member in pairs(members) do
      if member:sub(1, 8) == author then members[member] = nil end
    end
    redis.call('HSET', KEYS[1], found[i], 'M' .. cmsgpack.pack(members))
  end
end
return next
