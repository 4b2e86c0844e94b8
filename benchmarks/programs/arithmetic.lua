local sum = 0
for i = 1, 1000 * tonumber(arg[1]) do
  sum = (sum + i * 3) % 1000003
end
print(sum)
