#include "weft/ir/analysis/cost.h"

#include "weft/ir/primitives.h"
#include "weft/ir/rule_table.h"

namespace weft::ir {

int elementwise_cost(const Primitive& primitive) {
  static const auto& above_one = *new RuleTable<int>{
      {kSign, 4},      {kDiv, 6},        {kRem, 25},       {kMax, 3},         {kMin, 3},
      {kShiftLeft, 2}, {kShiftRight, 2}, {kThreefry, 110}, {kConvert, 2},     {kSqrt, 8},
      {kCbrt, 55},     {kPow, 110},      {kHypot, 30},     {kExp, 17},        {kExp2, 17},
      {kExpm1, 19},    {kLogistic, 22},  {kSinh, 32},      {kCosh, 24},       {kTanh, 24},
      {kLog, 21},      {kLog2, 21},      {kLog10, 70},     {kLog1p, 25},      {kAsinh, 50},
      {kAcosh, 45},    {kAtanh, 37},     {kSin, 23},       {kCos, 23},        {kTan, 28},
      {kAsin, 36},     {kAcos, 36},      {kAtan, 25},      {kAtan2, 30},      {kErf, 35},
      {kErfc, 65},     {kErfinv, 32},    {kLgamma, 110},   {kPolygamma, 200},
  };
  if (const int* cost = above_one.find(primitive)) return *cost;
  return primitive->family == Family::kElementwise ? 1 : 0;
}

}  // namespace weft::ir
