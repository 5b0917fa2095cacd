/* The vendors' domains of operators. */
#ifndef MT_OPS_DOMAINS_H
#define MT_OPS_DOMAINS_H

#define MT_MICROSOFT "com.microsoft"
#define MT_TENSORRT "trt"
#define MT_GRAPHCORE "ai.graphcore"

#endif
